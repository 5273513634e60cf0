import { FeedError, invalid } from '../../errors';
import type { ServiceLink } from '../../graph/service-link';
import { anAddress, aTarget, withoutScheme } from '../../rpc/address';
import { ResolvingLocator } from '../../rpc/dispatcher-locator';
import { connectionTo, type CredentialOptions, type Credentials, credentialsOf } from '../../rpc/security/credentials';
import { lookUpWithRetries, type WaitOptions } from '../../rpc/wait-monitor';
import { systemClock } from '../../util/clock';
import { Scope } from '../../util/signals';

/** Anything that can look a dispatcher up, as the resolvers of tensorfeed/cluster can. */
export interface ServiceResolver {
  /** Gives `host:port` or `grpc://host:port`. The reader's option `tls` says whether to use TLS. */
  dispatcherAddress(options?: { signal?: AbortSignal }): Promise<string>;
}

export type Service = string | ServiceResolver;

type Waiting = Partial<Omit<WaitOptions, 'clock'>>;

type LocalService = (dashboardPort?: number) => ServiceLink;

let localService: LocalService | undefined;

/** Sets what `service: 'local'` starts and reads. */
export function provideLocalService(link: LocalService): void {
  localService = link;
}

export function aService(value: unknown, subject: string): Service {
  if (value === 'local' && localService) return value;
  if (typeof value === 'string') return aTarget(value, subject);
  if (typeof (value as Partial<ServiceResolver> | null | undefined)?.dispatcherAddress === 'function')
    return value as ServiceResolver;
  throw invalid("host:port, grpc://host:port, a resolver or 'local'", subject, value);
}

/** Asks once, and again only when the dispatcher is lost, so that an epoch costs no lookup and needs no working API. */
function linkByResolver(resolver: ServiceResolver, waiting: Waiting, credentials: Credentials): ServiceLink {
  const check = credentials.tls ? aTarget : anAddress;
  const lookUp = async (signal?: AbortSignal): Promise<string> =>
    withoutScheme(check(await resolver.dispatcherAddress({ signal }), "the dispatcher's address from the resolver"));
  const link = {
    credentials: () => credentials,
    signal: waiting.signal,
    onNotice: waiting.onNotice,
    locator: undefined as ResolvingLocator | undefined,
    async resolve(signal?: AbortSignal): Promise<string> {
      if (link.locator) return link.locator.address;
      const scope = new Scope(signal, waiting.signal);
      const waitOptions = { ...waiting, clock: systemClock, signal: scope.signal };
      const address = await lookUpWithRetries(waitOptions, 'the dispatcher', lookUp).finally(() => scope.close());
      return (link.locator ??= new ResolvingLocator(address, () => lookUp(waiting.signal))).address;
    },
  };
  return link;
}

/** `service` is what `aService` gave. */
export function linkTo(
  service: Service,
  waiting: Waiting,
  given: CredentialOptions,
  dashboardPort?: number,
): ServiceLink {
  if (dashboardPort !== undefined && service !== 'local') {
    const fix = "Start this service's dispatcher with --dashboard-port";
    throw new FeedError('INVALID_ARGUMENT', `The option "dashboardPort" is only for service: 'local'. ${fix}`);
  }
  if (typeof service !== 'string') return linkByResolver(service, waiting, credentialsOf(given));
  const { signal, onNotice } = waiting;
  if (service === 'local' && localService) return { ...localService(dashboardPort), signal, onNotice };
  const { address, credentials } = connectionTo(service, given);
  return { resolve: () => Promise.resolve(address), credentials: () => credentials, signal, onNotice };
}
