import { closeSync, openSync } from 'node:fs';
import { FeedError } from '../errors';
import { Wakeup } from '../util/signals';
import { requestRoute, type Route, streamRoute } from './calls';
import { Health, HealthCheckResponse_ServingStatus as Status } from './generated/grpc/health/v1/health_pb';

export interface Metric {
  /** One that ends in `_total` is a counter, and any other a gauge. */
  name: string;
  help: string;
  value: number | [labels: Record<string, string>, value: number][];
}

interface Part {
  serving: boolean;
  metrics?: () => Metric[];
}

const RECHECK_MS = 1000;

/** A server accepts connections whenever its process can open a descriptor. */
function canAccept(): boolean {
  try {
    closeSync(openSync('/dev/null', 'r'));
    return true;
  } catch (error) {
    return !['EMFILE', 'ENFILE', 'ENOMEM'].includes((error as NodeJS.ErrnoException).code ?? '');
  }
}

/** What a server shows to probes and scrapers. A task's server has several parts, each named as its gRPC service. */
export class Monitor {
  readonly #parts = new Map<string, Part>();
  readonly #changed = new Wakeup();

  get healthy(): boolean {
    return this.#parts.size > 0 && [...this.#parts.values()].every(({ serving }) => serving) && canAccept();
  }

  set(service: string, part: Part): void {
    this.#parts.set(service, { ...this.#parts.get(service), ...part });
    this.#changed.wake();
  }

  remove(service: string): void {
    this.#parts.delete(service);
    this.#changed.wake();
  }

  metrics(): Metric[] {
    return [...this.#parts.values()].flatMap(({ metrics }) => metrics?.() ?? []);
  }

  healthRoutes(): Route[] {
    return [
      requestRoute(Health.method.check, ({ service }) => {
        const status = this.#statusOf(service);
        if (status === Status.SERVICE_UNKNOWN) throw new FeedError('NOT_FOUND', 'This server has no such service');
        return { status };
      }),
      streamRoute(Health.method.watch, async (stream) => {
        const { service } = await stream.expect();
        let open = true as boolean;
        // Nothing announces that descriptors have run out, or are free again.
        const recheck = setInterval(this.#changed.wake, RECHECK_MS).unref();
        stream.call.watch('done', () => {
          open = false;
          clearInterval(recheck);
          this.#changed.wake();
        });
        let told: Status | undefined;
        while (open) {
          const status = this.#statusOf(service);
          if (status !== told) stream.send({ status });
          told = status;
          await this.#changed.wait();
        }
      }),
    ];
  }

  #statusOf(service: string): Status {
    const serving = service === '' ? this.healthy : this.#parts.get(service)?.serving;
    if (serving === undefined) return Status.SERVICE_UNKNOWN;
    return serving && canAccept() ? Status.SERVING : Status.NOT_SERVING;
  }
}
