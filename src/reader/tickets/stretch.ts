/** Calls grow with the number of trainers, so what all of them ask for is made larger, and waits longer. */
export const stretchFor = (trainers: number): number => Math.min(4, Math.max(1, trainers / 2));
