import { ndarray } from '../../element/create';
import { isBranch, setKey } from '../../element/nest';
import type { Element } from '../../element/types';
import { describe, FeedError, messageOf } from '../../errors';
import type { JsonSettings } from '../../graph/file-args';
import type { RecordFiles, RecordFormat } from '../records/format';
import { piecesOf } from '../records/read';
import { firstOf, sampleOf } from '../records/sample';
import { notOfFormat } from '../storage';
import { parseJson } from './json';
import { columnParser } from './json-columns';
import { isBlank, linesFormat } from './lines';

export type JsonType = JsonSettings['types'][number][1];

interface Rule {
  type?: JsonType;
  fields: Map<string, Rule>;
}

const HAS_LONG_INTEGER = /\d{16}/;

function ruleOf(types: JsonSettings['types']): Rule {
  const root: Rule = { fields: new Map() };
  for (const [path, type] of types) {
    let rule = root;
    for (const key of path) {
      const inner = rule.fields.get(key) ?? { fields: new Map<string, Rule>() };
      rule.fields.set(key, inner);
      rule = inner;
    }
    rule.type = type;
  }
  return root;
}

const nameOf = (path: string[]): string => (path.length === 0 ? 'the value' : `field "${path.join('.')}"`);

function convertLeaf(value: Element, type: 'number' | 'bigint' | undefined, path: string[]): Element {
  if (value === null || (type === undefined && typeof value !== 'bigint')) return value;
  if (type === undefined) {
    const fix = `Pass types: { ${JSON.stringify(path.join('.'))}: 'bigint' }`;
    throw new Error(`${nameOf(path)} is ${describe(value)}, which a number would round. ${fix}`);
  }
  if (typeof value === 'bigint' || (typeof value === 'number' && (type === 'number' || Number.isSafeInteger(value))))
    return type === 'number' ? Number(value) : BigInt(value);
  throw new Error(`${nameOf(path)} is ${describe(value)}, which is not a ${type}. Name its type in types`);
}

/** `thorough` also visits the fields that have no rule. */
function convert(value: Element, rule: Rule | undefined, path: string[], thorough: boolean): Element {
  const type = rule?.type;
  if (type !== undefined && type !== 'number' && type !== 'bigint') {
    try {
      return ndarray(value as number, undefined, type);
    } catch (cause) {
      throw new Error(`${nameOf(path)} is no ${type} array: ${messageOf(cause)}`, { cause });
    }
  }
  if (Array.isArray(value)) return value.map((item) => convert(item, rule, path, thorough));
  if (!isBranch(value)) return convertLeaf(value, type, path);
  for (const key of thorough ? Object.keys(value) : (rule?.fields.keys() ?? [])) {
    if (Object.hasOwn(value, key))
      setKey(value, key, convert(value[key], rule?.fields.get(key), [...path, key], thorough));
  }
  return value;
}

function formatOf(source: RecordFiles, parse: (text: string) => Element): RecordFormat {
  const parseLine = (text: string, place: () => string): Element => {
    try {
      return parse(text);
    } catch (cause) {
      const problem = cause instanceof SyntaxError ? 'is not JSON' : 'cannot be read';
      throw new FeedError('INVALID_ARGUMENT', `The line at ${place()} ${problem}: ${messageOf(cause)}`, { cause });
    }
  };
  return linesFormat(source, parseLine, isBlank);
}

export function jsonLinesFormat(source: RecordFiles, { types }: JsonSettings): RecordFormat {
  const rule = ruleOf(types);
  const format = formatOf(source, (text) => {
    const { value, mayHaveBigints } = parseJson(text);
    return convert(value, rule, [], mayHaveBigints);
  });
  const parseColumns = columnParser(types);
  return { ...format, decode: (pieces) => parseColumns(pieces) ?? format.decode(pieces) };
}

/** A file that is one JSON document would give one element, or an error on every line. */
function refuseDocument(source: RecordFiles): void {
  const lines: string[] = [];
  for (const { bytes, starts, ends } of firstOf(piecesOf(source, formatOf(source, String), 0), Infinity)) {
    lines.push(...starts.slice(0, 2).map((start, at) => bytes.toString('utf8', start, ends[at]).trim()));
    if (lines.length > 1) break;
  }
  if (/^[[{]$|^\[\s*\{(.*,)?$/s.test(lines.at(0) ?? '') || (lines.length === 1 && /^\[\s*\{/.test(lines[0]))) {
    throw notOfFormat(
      source.files[0].path,
      'JSON Lines',
      'its JSON is one document, or spread over lines. Write a value on each line, as jq -c does',
    );
  }
}

/** Fields that hold an integer past 2^53 in the sample give bigints in every row. */
export function inferJsonSettings(source: RecordFiles, declared: Record<string, JsonType> = {}): JsonSettings {
  refuseDocument(source);
  const types = new Map<string, JsonSettings['types'][number]>();
  for (const [name, type] of Object.entries(declared)) types.set(name, [name.split('.'), type]);
  const visit = (value: Element, path: string[]): void => {
    const name = path.join('.');
    const known = types.get(name);
    // A key may have a dot of its own, so the path that is found counts.
    if (known || typeof value === 'bigint') types.set(name, [path, known?.[1] ?? 'bigint']);
    else if (Array.isArray(value)) for (const item of value) visit(item, path);
    else if (isBranch(value)) for (const [key, item] of Object.entries(value)) visit(item, [...path, key]);
    unseen.delete(name);
  };
  const unseen = new Set(types.keys());
  let lines = 0;
  const format = formatOf(source, (text) => {
    lines++;
    if (unseen.size > 0 || HAS_LONG_INTEGER.test(text)) visit(parseJson(text).value, []);
    return null;
  });
  for (const pieces of sampleOf(source, format)) format.decode(pieces);
  const [unknown] = unseen;
  if (lines > 0 && unseen.size > 0)
    throw new FeedError(
      'INVALID_ARGUMENT',
      `Option "types" of jsonLines() names "${unknown}", which no sampled line has`,
    );
  return { types: [...types.values()] };
}
