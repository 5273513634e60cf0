import { bypassesSources } from '../../util/math-random';
import type { AnyFunction, CapturedFunction, ValueName } from '../capture/format';
import { ScopeReader } from '../capture/scopes';
import type { MathRandomUse } from '../function-types';
import type { ImportGraph } from '../modules/import-graph';
import { MATH_RANDOM } from '../modules/source-file';
import { Reach } from './reach';

/** Code that is loaded later, or lies in strings, may hold anything. */
const textMayDraw = (source: string): boolean => MATH_RANDOM.test(source) || /\b(import|require|eval)\b/.test(source);

/** Past these, looking on would cost more than assuming that the function draws. */
const MOST_FUNCTIONS = 300;
const MOST_VALUES = 30_000;
/** A dataset inside `flatMap` brings a new closure of the same text for every element. */
const LOOK_AGAIN_MS = 100;
const MAX_SHARE_OF_TIME = 0.01;
const REMEMBERED_TEXTS = 512;

const nextLookAt = new Map<string, number>();

const mayDraw = ({ module, path }: ValueName): boolean =>
  module === null ? /^(|Math|Math random)$/.test(path.join(' ')) : module.startsWith('@tensorflow/');

export function mathRandomUseOfCaptured({ records }: CapturedFunction): MathRandomUse {
  const possible = records.some((record) => {
    if (record.kind === 'function') return textMayDraw(record.source) || /\bglobal(This)?\b/.test(record.source);
    if (record.kind === 'namespace') return mayDraw({ module: record.module, path: [] });
    return record.kind === 'require' || (record.kind === 'named' && mayDraw(record));
  });
  return { possible };
}

function look(fn: AnyFunction, reader: ScopeReader): MathRandomUse {
  let [possible, functions, values] = [false, 0, 0];
  for (const finding of new Reach(reader, undefined, MOST_VALUES).from(fn)) {
    if (finding.kind === 'named' && bypassesSources(finding.value))
      return { possible: true, bypass: finding.place.describe('is Math.random from before tensorfeed was loaded') };
    if (finding.kind === 'code') possible ||= textMayDraw(finding.analysis.source);
    else if (finding.kind === 'named') possible ||= mayDraw(finding.name);
    else possible ||= finding.kind !== 'data';
    if (++values > MOST_VALUES || (finding.kind === 'code' && ++functions > MOST_FUNCTIONS)) return { possible: true };
  }
  return { possible };
}

export function mathRandomUseOf(fn: AnyFunction): MathRandomUse {
  const text = Function.prototype.toString.call(fn);
  const startedAt = performance.now();
  if (startedAt < (nextLookAt.get(text) ?? 0)) return { possible: true };
  const reader = new ScopeReader();
  try {
    return look(fn, reader);
  } catch {
    // As without an inspector, which a function needs only to travel.
    return { possible: true };
  } finally {
    reader.close();
    if (nextLookAt.size >= REMEMBERED_TEXTS) nextLookAt.clear();
    const now = performance.now();
    nextLookAt.set(text, now + Math.max(LOOK_AGAIN_MS, (now - startedAt) / MAX_SHARE_OF_TIME));
  }
}

export function mathRandomUseOfExport(exported: AnyFunction, { files, packages, gaps }: ImportGraph): MathRandomUse {
  // Where all its text is at hand, a worker need not load the inspector.
  const isPlain = packages.size + gaps.length === 0 && ![...files.values()].some(({ mayDraw }) => mayDraw);
  return isPlain ? { possible: false } : mathRandomUseOf(exported);
}
