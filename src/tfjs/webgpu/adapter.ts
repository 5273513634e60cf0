import { pathToFileURL } from 'node:url';
import { FeedError } from '../../errors';
import { DAWN_PACKAGE, locate } from '../packages';

export interface Adapter {
  name: string;
  /** Whether it is a driver that computes on the CPU. */
  software: boolean;
}

type AdapterInfo = Record<'vendor' | 'architecture' | 'device' | 'description', string> & {
  isFallbackAdapter: boolean;
};

interface Dawn {
  globals: object;
  create(flags: string[]): { requestAdapter(options: object): Promise<{ info: AdapterInfo } | null> };
}

export const describeAdapter = ({ name, software }: Adapter): string =>
  software ? `${name}, a software driver` : name;

/** Gives this thread WebGPU's globals, as a browser has them, and finds the adapter that tfjs will get. */
export async function findAdapter(): Promise<Adapter> {
  const path = locate(DAWN_PACKAGE);
  if (path === undefined) throw new FeedError('FAILED_PRECONDITION', `${DAWN_PACKAGE} is not installed`);
  const dawn = (await import(pathToFileURL(path).href)) as Dawn;
  const gpu = dawn.create([]);
  Object.assign(globalThis, dawn.globals);
  // From Node 21 on there is a navigator, which cannot be assigned.
  Object.defineProperty(globalThis, 'navigator', { value: { gpu }, configurable: true });
  const info = (await gpu.requestAdapter({ powerPreference: 'high-performance' }))?.info;
  if (!info) throw new FeedError('FAILED_PRECONDITION', 'WebGPU found no adapter');
  const model = info.device.replace(/-+$/, '') || `${info.vendor} ${info.architecture}`;
  return { name: info.description ? `${model} (${info.description})` : model, software: info.isFallbackAdapter };
}
