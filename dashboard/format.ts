export { counted, percent, printable } from '../src/util/text';

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const figure = (value: number): string => (value < 0.005 ? '0' : compact.format(value));

export function bytes(count: number): string {
  if (count < 1e6) return `${figure(count / 1e3)} KB`;
  return count < 1e9 ? `${figure(count / 1e6)} MB` : `${figure(count / 1e9)} GB`;
}

export function duration(ms: number): string {
  const seconds = Math.round(ms / 1000);
  if (seconds < 90) return `${seconds} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 90 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export const ago = (ms: number): string => `${duration(ms)} ago`;
