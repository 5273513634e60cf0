// For the long files of which `npm test` runs a short version. scripts/test/long.mjs lists them.

export const SHORT = process.env.TENSORFEED_TEST_LENGTH === 'short';

/** `inFull(t).test(...)` adds a test that the short version leaves out. */
export const inFull = (t) => (SHORT ? { test() {} } : t);
