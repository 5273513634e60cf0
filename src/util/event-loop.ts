const TURN_MS = 4;
let turnStarted = 0;

/** Whether this thread has run long enough that timers, messages and finalizers deserve a turn. */
export function turnIsOver(): boolean {
  return performance.now() - turnStarted > TURN_MS;
}

/** A loop of resolved promises starves the event loop. This lets it run once. */
export function nextTurn(): Promise<void> {
  return new Promise((resolve) =>
    setImmediate(() => {
      turnStarted = performance.now();
      resolve();
    }),
  );
}

let holds = 0;
let anchor: NodeJS.Timeout | undefined;

/** Sockets and timers here never keep a process alive. Only work that a caller awaits does, through this. */
export async function keepingAlive<T>(work: Promise<T>): Promise<T> {
  if (holds++ === 0) (anchor ??= setInterval(() => undefined, 2 ** 30)).ref();
  try {
    return await work;
  } finally {
    if (--holds === 0) anchor?.unref();
  }
}
