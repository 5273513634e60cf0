// Preloaded into every thread of a server by live-heap.mjs. On SIGUSR2 the process writes its live heap to a file.
const { renameSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');
const { BroadcastChannel, isMainThread } = require('node:worker_threads');
const { ownLiveBytes } = require('./own-heap.cjs');

const channel = new BroadcastChannel('live heap');
channel.unref();

if (isMainThread) {
  let threads = 0;
  process.on('worker', (thread) => (threads++, thread.once('exit', () => threads--)));
  process.on('SIGUSR2', () => {
    const parts = [];
    const add = (bytes) => {
      if (parts.push(bytes) <= threads) return;
      const file = join(process.env.BENCH_HEAP_FOLDER, String(process.pid));
      writeFileSync(`${file}.part`, String(parts.reduce((sum, part) => sum + part)));
      renameSync(`${file}.part`, file);
    };
    channel.onmessage = ({ data }) => add(data);
    channel.postMessage('measure');
    add(ownLiveBytes());
  });
} else channel.onmessage = ({ data }) => data === 'measure' && channel.postMessage(ownLiveBytes());
