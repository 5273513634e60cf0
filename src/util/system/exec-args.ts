const WITH_VALUE = new Set(['--import', '--require', '-r', '--loader', '--experimental-loader', '--conditions', '-C']);
const ALONE = /^--(enable-source-maps|preserve-symlinks|no-warnings|experimental-(strip|transform)-types)$/;

/**
 * The flags of this process that decide how modules load, for its threads and children. Others, such as `--eval`,
 * `--input-type` and `--inspect`, would break them.
 */
export function loaderFlags(flags: readonly string[] = process.execArgv): string[] {
  return flags.flatMap((flag, at) => {
    if (WITH_VALUE.has(flag)) return flags.slice(at, at + 2);
    return WITH_VALUE.has(flag.split('=')[0]) || ALONE.test(flag) ? [flag] : [];
  });
}
