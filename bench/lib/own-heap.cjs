/** What this thread's heap holds after a full collection. */
exports.ownLiveBytes = () => {
  require('node:v8').setFlagsFromString('--expose-gc');
  require('node:vm').runInNewContext('gc')();
  return process.memoryUsage().heapUsed;
};
