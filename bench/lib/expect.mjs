export function wrongData(position, problem) {
  throw new Error(`wrong data at element ${position}: ${problem}`);
}

export function expectEqual(received, expected, position) {
  if (received !== expected) wrongData(position, `expected ${expected}, received ${received}`);
}

/** For the sums of two readers, which add in different orders. */
export function expectSameSum(received, expected, scale) {
  if (Math.abs(received - expected) > 1e-9 * scale) wrongData(0, `the readers' sums are ${expected} and ${received}`);
}
