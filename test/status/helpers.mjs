import { connect } from 'node:http2';
import { launch } from '../servers/helpers.mjs';

export const CLI = 'dist/cli/main.js';

/** Runs the command with more variables. */
export function tensorfeed(t, variables, ...args) {
  const settings = Object.entries(variables).map(([name, value]) => `${name}=${value}`);
  return launch(t, [...settings, process.execPath, CLI, ...args.map(String)], 'env');
}

export async function page(port, path) {
  const response = await fetch(`http://127.0.0.1:${port}${path}`).catch(() => undefined);
  return { status: response?.status, text: await response?.text() };
}

const STATUSES = ['UNKNOWN', 'SERVING', 'NOT_SERVING', 'SERVICE_UNKNOWN'];

/** A health client that shares no code with the server. `statuses` grows as answers come. */
export function askHealth(t, address, method, service = '', { moreHeaders, onMessage } = {}) {
  const session = connect(`http://${address}`).on('error', () => undefined);
  t.teardown(() => void session.destroy());
  const headers = { ':method': 'POST', 'content-type': 'application/grpc', te: 'trailers', ...moreHeaders };
  const call = session.request({ ...headers, ':path': `/grpc.health.v1.Health/${method}` });
  call.end(Buffer.from([0, 0, 0, 0, service.length + 2, 10, service.length, ...Buffer.from(service)]));
  const answer = { statuses: [], code: undefined };
  // An answer is five bytes of framing, a tag, and the status.
  call.on('data', (bytes) => bytes.forEach((byte, at) => at % 7 === 6 && answer.statuses.push(STATUSES[byte])));
  for (const event of ['response', 'trailers']) {
    call.on(event, (sent) => {
      answer.code ??= sent['grpc-status'];
      if (sent['grpc-message']) onMessage?.(decodeURIComponent(sent['grpc-message']));
    });
  }
  const ended = new Promise((resolve) => call.on('error', () => undefined).on('close', () => resolve(answer)));
  return { statuses: answer.statuses, ended };
}
