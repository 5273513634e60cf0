// Slurm's variables, and the compact lists in them.
import { FeedError, invalid } from '../../../errors';

const MOST_NODES = 1_000_000;
const HOST_ITEM = /^([^[\],\s]*)(?:\[(\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*)\])?$/;

export function slurmVariable<T>(name: string, parse: (text: string, subject: string) => T): T {
  const text = process.env[name];
  if (text !== undefined) return parse(text, `the variable ${name}`);
  throw new FeedError('FAILED_PRECONDITION', `${name} not found in environment. Start the program with srun`);
}

/** `n[08-10],gpu1` gives n08, n09, n10, gpu1. */
export function expandHostList(text: string, subject: string): string[] {
  const refuse = (): never => {
    throw invalid('a host list such as n[01-04,7],gpu1', subject, text);
  };
  const hosts: string[] = [];
  for (const item of text.split(/,(?![^[]*\])/)) {
    const match = item === '' ? null : HOST_ITEM.exec(item);
    const [prefix, ranges] = [match?.[1] ?? refuse(), match?.at(2)];
    if (ranges === undefined) hosts.push(prefix);
    for (const range of ranges?.split(',') ?? []) {
      const [first, last = first] = range.split('-');
      const count = Number(last) - Number(first) + 1;
      if (!(count >= 1 && hosts.length + count <= MOST_NODES)) refuse();
      for (let at = 0; at < count; at++) hosts.push(prefix + String(Number(first) + at).padStart(first.length, '0'));
    }
  }
  return hosts;
}

/** The first `count` hosts of a file of host lists, in which `#` begins a comment and `n1*2` gives n1, n1. */
export function expandHostFile(text: string, subject: string, count: number): string[] {
  const hosts: string[] = [];
  for (const [item] of text.replace(/#.*/g, '').matchAll(/(?:\[[^[\]]*\]|[^\s,])+/g)) {
    const [, list = item, times = '1'] = /^(.*)\*(\d+)$/.exec(item) ?? [];
    for (let left = Number(times); left > 0 && hosts.length < count; left--)
      for (const host of expandHostList(list, `a line of ${subject}`)) hosts.push(host);
  }
  return hosts.slice(0, count);
}

/** `4(x2),1` gives 4, 4, 1. */
export function expandTaskCounts(text: string, subject: string): number[] {
  return text.split(',').flatMap((item) => {
    const [, count = '', times = '1'] = /^(\d{1,5})(?:\(x(\d{1,6})\))?$/.exec(item) ?? [];
    if (count === '') throw invalid('task counts such as 4(x2),1', subject, text);
    return new Array<number>(Number(times)).fill(Number(count));
  });
}
