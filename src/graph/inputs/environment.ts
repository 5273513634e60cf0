import { type CodeReads, fillMarks } from './code-reads';
import { ANY } from './evaluate';

function matcherOf(pattern: string): RegExp {
  const escaped = pattern.split(ANY).map((part) => part.replace(/\W/g, '\\$&'));
  return new RegExp(`^${escaped.join('.*')}$`, 's');
}

function patternsOf(codes: CodeReads[]): string[] {
  return [...new Set(codes.flatMap(({ variables }) => [...variables]).flatMap((pattern) => fillMarks(pattern, codes)))];
}

function namesMatching(patterns: string[]): string[] {
  if (patterns.length === 0) return [];
  const matchers = patterns.map(matcherOf);
  return Object.keys(process.env)
    .filter((name) => matchers.some((matcher) => matcher.test(name)))
    .sort();
}

/** All that the code may get from this process's environment and command line. */
export function environmentOf(codes: CodeReads[]): string[] {
  const patterns = patternsOf(codes);
  const values = namesMatching(patterns).map((name) => `${name}=${process.env[name] ?? ''}`);
  // Never empty for code that reads any, as an earlier run may have had a variable that this one lacks.
  return [...patterns, ...values, ...(codes.some(({ argv }) => argv) ? ['argv', ...process.argv.slice(2)] : [])];
}

/**
 * The variables of this process that the code reads. Where it could read any, they are those whose names it spells out
 * or has among `texts`, as no other machine has all of this one's.
 */
export function variablesReadBy(codes: CodeReads[], texts: () => Iterable<unknown>): string[] {
  const patterns = patternsOf(codes);
  const telling = patterns.filter((pattern) => /[a-z\d]/i.test(pattern));
  const names = new Set(namesMatching(telling));
  if (telling.length < patterns.length) {
    const present = new Set<unknown>(Object.keys(process.env));
    for (const words of [...codes.map((code) => code.words), texts()])
      for (const word of words) if (present.has(word)) names.add(word as string);
  }
  return [...names].sort();
}
