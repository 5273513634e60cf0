import { Dataset } from 'tensorfeed';
import { expectEqual } from '../lib/expect.mjs';
import { now } from '../lib/timing.mjs';

const NEAR = 10;
/** A state comes only from reading up to it, which rules out a position in the billions. */
const far = ({ quick }) => (quick ? 100_000 : 5_000_000);
const COMPARED = 100;

const shuffled = (service) => Dataset.range(1e10).shuffle({ seed: 1 }).distribute({ service });

async function take(iterator, count) {
  const values = [];
  while (values.length < count) values.push((await iterator.next()).value);
  return values;
}

export async function save({ service, position }) {
  const iterator = shuffled(service).iterator();
  const start = now();
  for (let at = 0; at < position; at++) await iterator.next();
  const readMs = now() - start;
  const saved = { readMs, state: iterator.state(), expected: await take(iterator, COMPARED) };
  await iterator.return();
  return saved;
}

export async function restore({ service, state, expected }) {
  const start = now();
  const iterator = shuffled(service).iterator({ resume: state });
  const first = await take(iterator, 1);
  const resumeMs = now() - start;
  const received = [...first, ...(await take(iterator, COMPARED - 1))];
  received.forEach((value, at) => expectEqual(value, expected[at], state.delivered + at));
  await iterator.return();
  return resumeMs;
}

const at = (positionOf) => async (trial, options) => {
  const position = positionOf(options);
  const saver = trial.role(import.meta.url, 'save', { service: (await trial.cluster()).target, position });
  const { readMs, ...saved } = await saver.next();
  await trial.close();
  const service = (await trial.cluster()).target;
  return { position, readMs, resumeMs: await trial.role(import.meta.url, 'restore', { service, ...saved }).next() };
};

export const resume = {
  name: 'resume',
  title: 'A shuffled range of 10^10, resumed by a new process on a new cluster',
  runs: 3,
  cases: { Near: at(() => NEAR), Far: at(far) },
  columns: { position: 'Position', readMs: 'Reading up to it, ms', resumeMs: 'Resuming, to the first element, ms' },
  targets: [
    {
      what: 'Time to resume, far against near',
      value: ({ median }) => median('Far', 'resumeMs') / median('Near', 'resumeMs'),
    },
  ],
};
