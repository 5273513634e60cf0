import { FeedError, invalid } from '../../errors';
import type { Wire } from '../../rpc/protocol';
import type { Change, Decision, ScheduleRecord } from '../state/records';
import { jobKey, type State } from '../state/state';

/** How many rounds are dealt ahead of the slowest consumer. It bounds prefetch, and how far consumers drift apart. */
const LEAST_HORIZON = 16;
const MOST_HORIZON = 256;
const MAX_CONSUMERS = 1 << 16;

const endOf = ({ firstRound, workerIds }: ScheduleRecord): number => firstRound + workerIds.length;

function consumerCountOf(state: State, jobId: string): number {
  return state.names.get(state.jobs.get(jobId)?.name ?? '')?.numConsumers ?? 0;
}

function roundOf(state: State, jobId: string, schedule: ScheduleRecord, index: number): number {
  return Math.max(schedule.firstRound, state.progress.get(jobId)?.at(index) ?? 0, schedule.leftAt?.[index] ?? 0);
}

function roundsOf(state: State, jobId: string, schedule: ScheduleRecord): number[] {
  return Array.from({ length: consumerCountOf(state, jobId) }, (_, index) => roundOf(state, jobId, schedule, index));
}

/** Stores where a consumer leaves off, which its successor must learn even from a restarted dispatcher. */
export function keepRound(state: State, jobId: string, index: number): Change[] {
  const schedule = state.schedules.get(jobId);
  if (!schedule) return [];
  const leftAt = { ...schedule.leftAt, [index]: roundOf(state, jobId, schedule, index) };
  return [{ kind: 'schedule', id: jobId, value: { ...schedule, leftAt } }];
}

/** Frees the index of a consumer whose successor must go on in step with the others: at `round`, if that is known. */
export function vacateConsumer(
  state: State,
  { jobName, jobEpoch }: Wire.Join,
  index: number,
  round?: number,
): Change[] {
  const jobId = state.jobIdsByKey.get(jobKey(jobName, [jobEpoch, 0])) ?? '';
  const schedule = state.schedules.get(jobId);
  if (!schedule) return [];
  const progress = state.progress.get(jobId) ?? [];
  if (round !== undefined) progress[index] = round;
  const leftAt = round === undefined ? schedule.leftAt : { ...schedule.leftAt, [index]: round };
  const joined = schedule.joined.filter((other) => other !== index);
  return [{ kind: 'schedule', id: jobId, value: { ...schedule, leftAt, joined } }];
}

/** Lets a consumer in, perhaps in the place of one that has gone. Gives the round at which it starts. */
export function admitConsumer(
  state: State,
  jobId: string,
  { readerId, jobName, consumerIndex, numConsumers }: Wire.Join,
): Decision<{ round: number; roundIsUnsure?: boolean }> {
  if (numConsumers > MAX_CONSUMERS) throw invalid(`at most ${MAX_CONSUMERS}`, 'numConsumers', numConsumers);
  if (consumerIndex >= numConsumers)
    throw invalid(`an integer from 0 to ${numConsumers - 1}`, 'consumerIndex', consumerIndex);
  const schedule = state.schedules.get(jobId) ?? { firstRound: 0, workerIds: [], addresses: {}, dealt: 0, joined: [] };
  const round = roundOf(state, jobId, schedule, consumerIndex);
  if (state.readers.has(readerId)) return { changes: [], reply: { round } };

  const others = state.readersOf(jobId);
  const holders = others.filter(([, reader]) => reader.consumerIndex === consumerIndex);
  if (holders.some(([id]) => state.connected.has(id))) {
    throw new FeedError(
      'ALREADY_EXISTS',
      `consumerIndex ${consumerIndex} of job "${jobName}" is already taken by a running reader. Give each of the ${numConsumers} readers its own index`,
    );
  }
  const drop = (readers: typeof others): Change[] => readers.map(([id]) => ({ kind: 'reader', id }));
  if (!schedule.joined.includes(consumerIndex)) {
    return {
      changes: [{ kind: 'schedule', id: jobId, value: { ...schedule, joined: [...schedule.joined, consumerIndex] } }],
      reply: { round },
    };
  }
  // An outage that took this consumer's forerunner is taken to have taken all that have not been heard since.
  const outage = holders.some(([id]) => state.unheard.has(id));
  if (others.some(([id]) => state.connected.has(id) || (!outage && state.unheard.has(id)))) {
    const { [consumerIndex]: left, ...leftAt } = schedule.leftAt ?? {};
    return {
      changes: [...drop(holders), { kind: 'schedule', id: jobId, value: { ...schedule, leftAt } }],
      reply: { round, roundIsUnsure: left === undefined },
    };
  }

  // The trainers have all gone, each at its own round, and their successors must start at the same one.
  const value = { ...schedule, firstRound: endOf(schedule), workerIds: [], joined: [consumerIndex], leftAt: {} };
  return { changes: [...drop(others), { kind: 'schedule', id: jobId, value }], reply: { round: value.firstRound } };
}

/** Deals new rounds once the slowest consumer nears the last, and deals again those that a consumer has missed. */
export function reviseSchedule(
  state: State,
  jobId: string,
  missed: readonly { round: number; workerId: string }[] = [],
): Change[] {
  const schedule = state.schedules.get(jobId);
  if (!schedule) return [];
  const horizon = Math.min(MOST_HORIZON, Math.max(LEAST_HORIZON, 2 * state.workers.size));
  const firstRound = Math.min(
    endOf(schedule),
    roundsOf(state, jobId, schedule).reduce((a, b) => Math.min(a, b)),
  );
  const workerIds = schedule.workerIds.slice(firstRound - schedule.firstRound);
  const stale = missed.filter(({ round, workerId }) => workerIds[round - firstRound] === workerId);
  if (stale.length === 0 && workerIds.length > horizon / 2) return [];

  const failing = new Set(missed.map(({ workerId }) => workerId));
  const workers = state.availableWorkers().filter(({ id }) => !failing.has(id));
  if (workers.length === 0) return [];
  let { dealt } = schedule;
  const next = (): string => workers[dealt++ % workers.length].id;
  for (const { round } of stale) workerIds[round - firstRound] = next();
  while (workerIds.length < horizon) workerIds.push(next());
  const addresses = Object.fromEntries(
    workerIds.map((id) => [id, state.workers.get(id)?.address ?? schedule.addresses[id]]),
  );
  return [{ kind: 'schedule', id: jobId, value: { ...schedule, firstRound, workerIds, addresses, dealt } }];
}

export interface ScheduleNews {
  firstRound: number;
  workerIds: string[];
  addresses: Record<string, string>;
  absentConsumers: number[];
  slowestConsumers: number[];
}

export function scheduleNews(state: State, jobId: string): ScheduleNews | undefined {
  const schedule = state.schedules.get(jobId);
  if (!schedule) return undefined;
  const rounds = roundsOf(state, jobId, schedule);
  const least = rounds.reduce((a, b) => Math.min(a, b));
  const present = new Set(
    state.readersOf(jobId).flatMap(([id, reader]) => (state.connected.has(id) ? [reader.consumerIndex] : [])),
  );
  const indices = [...rounds.keys()];
  return {
    firstRound: schedule.firstRound,
    workerIds: schedule.workerIds,
    addresses: schedule.addresses,
    absentConsumers: indices.filter((index) => !present.has(index)),
    slowestConsumers: indices.filter((index) => rounds[index] === least),
  };
}
