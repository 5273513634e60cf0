import type { Block, Blocks } from '../../engine/blocks/block';
import type { Cardinality, Run } from '../../engine/plan/stage';
import { isTransient, request } from '../../rpc/calls';
import { dispatcherMethods, type WorkerInfo, workerMethods } from '../../rpc/protocol';
import { type Diagnosis, withRetries, WaitMonitor } from '../../rpc/wait-monitor';
import { onAbort, Scope, throwIfCancelled } from '../../util/signals';
import type { JobConnection } from '../job-connection';
import { TaskLink } from './task-link';

/** A lone reader asks only to learn of workers that have just joined, and can end without an answer. */
const LONE_FINISH_MS = 2000;

/** Asks to end the epoch, and gives the workers that must be read first. */
async function finishEpoch(connection: JobConnection, workerIds: string[]): Promise<WorkerInfo[]> {
  const { env, dispatcher, work, waitOptions, args } = connection;
  const ask = async (signal: AbortSignal): Promise<WorkerInfo[]> =>
    (
      await request(
        env.network,
        dispatcher.address,
        dispatcherMethods.finishEpoch,
        { jobId: args.jobName === undefined ? '' : work.jobId, workerIds },
        signal,
      )
    ).workers;
  if (args.jobName !== undefined) return withRetries(waitOptions, dispatcher, ask);
  if (connection.dispatcherAway) return [];
  const deadline = new Scope(waitOptions.signal);
  const cancel = env.clock.after(LONE_FINISH_MS, () => deadline.close());
  try {
    return await ask(deadline.signal);
  } catch (error) {
    throwIfCancelled(waitOptions.signal);
    if (deadline.signal.aborted || isTransient(error)) return [];
    throw error;
  } finally {
    cancel();
    deadline.close();
  }
}

/** parallel_epochs: reads the task of every worker, as their elements come. */
export async function* readTasks(connection: JobConnection, run: Run, cardinality: Cardinality): Blocks {
  const { roster, readerId, work } = connection;
  const shared = connection.args.jobName !== undefined;
  const links: TaskLink[] = [];
  const linked = new Set<string>();

  if (connection.watch && !shared && cardinality && cardinality < Infinity) {
    connection.watch.progress = () =>
      links.reduce((sum, link) => sum + link.consumed, 0) / (cardinality * Math.max(1, links.length));
  }

  const diagnose = (): Diagnosis => {
    const live = links.find((link) => link.live);
    if (live)
      return { subject: `the worker at ${live.peer.address}, which is alive, to make an element`, absent: false };
    const pending = links.find((link) => !link.settled && link.peer.failures === 0);
    if (pending) return { subject: `the worker at ${pending.peer.address} to start`, absent: false };
    return (
      connection.absence() ?? { subject: `a new worker to join the dispatcher at ${connection.address}`, absent: true }
    );
  };
  const waitMonitor = new WaitMonitor(connection.waitOptions, diagnose);
  const connectAll = (): void => {
    if (run.signal.aborted) return;
    for (const peer of roster.peers.values()) {
      if (linked.has(peer.id) || peer.draining) continue;
      linked.add(peer.id);
      links.push(new TaskLink(connection, run, peer, waitMonitor.wake));
    }
    for (const link of links) link.connect();
  };
  connection.onChange(() => {
    connectAll();
    waitMonitor.wake();
  });
  onAbort(run.signal, () => {
    for (const link of links) {
      link.close();
      if (roster.has(link.peer))
        connection.sendLast(link.peer.address, workerMethods.leaveTask, {
          jobId: work.jobId,
          readerId,
          consumed: link.consumed,
        });
    }
  });

  let turn = 0;
  const take = (): Block | undefined => {
    // What is left of a worker that is gone comes before what its successor starts over with.
    const leftover = links.find((link) => !link.empty && !link.live);
    for (let tries = 0; !leftover && tries < links.length && links[(turn = (turn + 1) % links.length)].empty;) tries++;
    return (leftover ?? links.at(turn))?.take(shared ? 1 : Infinity);
  };

  connectAll();
  for (let readSinceCheck = false; ;) {
    throwIfCancelled(run.signal);
    const block = take();
    if (block) {
      readSinceCheck = true;
      waitMonitor.reset();
      yield block;
      continue;
    }
    if (!links.every((link) => link.settled) || !links.some((link) => link.finished)) await waitMonitor.wait();
    else if (shared && readSinceCheck) {
      // A reader that has closed since a task ended has given elements back to it.
      readSinceCheck = false;
      for (const link of links) if (link.state === 'ended') link.state = 'reading';
    } else {
      const known = links.length;
      const newcomers = await finishEpoch(connection, [...linked]);
      if (newcomers.length === 0 && links.length === known) return;
      for (const worker of newcomers) roster.add(worker);
    }
    connectAll();
  }
}
