export function wrongData(position, problem) {
  throw new Error(`wrong data at element ${position}: ${problem}`);
}

export function expectEqual(received, expected, position) {
  if (received !== expected) wrongData(position, `expected ${expected}, received ${received}`);
}
