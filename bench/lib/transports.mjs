// On one machine large arrays go through shared memory. Between machines they cannot, so both ways are measured.
export const DEFAULT = 'tensorfeed';
export const GRPC = 'tensorfeed over gRPC';

/** For a reader to call, before its first iteration. */
export function useTransport({ grpcOnly }) {
  if (grpcOnly) process.env.TENSORFEED_SHARED_MEMORY = '0';
}

export const ratioOf =
  (own, other, column = 'rate') =>
  ({ median }) =>
    median(own, column) / median(other, column);

export const ratesAgainstTensorFlow = (atLeast) => [
  { what: 'Rate against TensorFlow', value: ratioOf(DEFAULT, 'TensorFlow'), atLeast },
  { what: 'Rate over gRPC against TensorFlow', value: ratioOf(GRPC, 'TensorFlow'), atLeast },
];

/** For two cases, of which `small` has a tenth of the data. */
export const peakTargets = (large, small, prefix = '') =>
  Object.entries({ readerMb: "The reader's", workerMb: "The worker's" }).map(([column, whose]) => ({
    what: `${prefix}${whose} peak against a tenth of the data`,
    value: ratioOf(large, small, column),
    atMost: 1.2,
  }));
