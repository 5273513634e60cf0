import type { DescMessage, DescMethod } from '@bufbuild/protobuf';
import { FeedError, hasCode, toFeedError } from '../errors';
import type { ValuePath } from '../native/types';
import { onAbort, throwIfCancelled } from '../util/signals';
import type { Call, Ceiling, Listener, Network } from './network';
import { readingFor, type Received, type Sent, Stream } from './stream';

/** A method of proto/, as the generated code describes it. */
export type Method = Pick<DescMethod, 'name' | 'parent'> & { input: DescMessage; output: DescMessage };
export type ClientStream<M extends Method> = Stream<M['output'], M['input']>;
export type ServerStream<M extends Method> = Stream<M['input'], M['output']>;

export const pathOf = (method: Method): string => `/${method.parent.typeName}/${method.name}`;

/** Whether the connection failed or the peer went away, so that trying again may work. */
export function isTransient(error: unknown): boolean {
  return hasCode(error, 'UNAVAILABLE', 'CANCELLED', 'UNKNOWN');
}

/** The caller closes the stream. */
export function openStream<M extends Method>(
  network: Network,
  address: string,
  method: M,
  windowBytes?: number,
): ClientStream<M> {
  const call = network.open(address, pathOf(method), readingFor(method.output, windowBytes));
  return new Stream(call, method.output, method.input);
}

/** One message each way. */
export async function request<M extends Method>(
  network: Network,
  address: string,
  method: M,
  message: Sent<M['input']>,
  signal?: AbortSignal,
  { handleAt, onAnswered }: { handleAt?: ValuePath; onAnswered?: () => void } = {},
): Promise<Received<M['output']>> {
  const stream = openStream(network, address, method);
  const stop = signal && onAbort(signal, () => stream.close());
  try {
    stream.send(message);
    stream.call.finish();
    if (onAnswered) stream.call.watch('answered', onAnswered);
    return await stream.expect(handleAt);
  } catch (error) {
    if (signal) throwIfCancelled(signal);
    throw error;
  } finally {
    stop?.();
    stream.close();
  }
}

export interface Route {
  path: string;
  handle(call: Call): Promise<void>;
}

/** The call ends, with the error if there is one, when `handler` does. */
export function streamRoute<M extends Method>(
  method: M,
  handler: (stream: ServerStream<M>) => Promise<void>,
  ceiling?: Ceiling,
): Route {
  return {
    path: pathOf(method),
    handle(call) {
      call.listen({ ...readingFor(method.input), ceiling });
      return handler(new Stream(call, method.input, method.output));
    },
  };
}

export function requestRoute<M extends Method>(
  method: M,
  handler: (message: Received<M['input']>) => Sent<M['output']>,
  ceiling?: Ceiling,
): Route {
  return streamRoute(
    method,
    async (stream) => {
      stream.send(handler(await stream.expect()));
    },
    ceiling,
  );
}

/** `role` names this server to a caller that has the wrong address. */
export function serve(network: Network, address: string, role: string, routes: Route[]): Listener {
  const routesByPath = new Map(routes.map((route) => [route.path, route]));
  const open = new Set<Call>();

  const answer = async (path: string, call: Call): Promise<void> => {
    open.add(call);
    try {
      const route = routesByPath.get(path);
      if (!route) throw new FeedError('UNIMPLEMENTED', `This is a tensorfeed ${role}, which has no method ${path}`);
      await route.handle(call);
      call.finish();
    } catch (error) {
      call.finish(toFeedError(error));
    }
    call.watch('done', () => {
      open.delete(call);
      call.close();
    });
  };

  const listener = network.listen(address, (path, call) => void answer(path, call));
  return {
    port: listener.port,
    stop() {
      for (const call of open) call.finish(new FeedError('UNAVAILABLE', `The ${role} is stopping`));
      listener.stop();
      for (const call of open) call.close();
    },
  };
}
