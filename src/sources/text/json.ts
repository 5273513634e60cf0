import { isBranch, setKey } from '../../element/nest';
import { MAX_DEPTH } from '../../element/snapshot';
import type { Element } from '../../element/types';

/** Python writes these, which JSON lacks. The plain searches are far quicker than the pattern. */
const mayHaveNonFinite = (text: string): boolean =>
  (text.includes('NaN') || text.includes('Infinity')) && /(?:^|[:,[])\s*-?(?:NaN|Infinity)/.test(text);
const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|-?(?:\d[\d.eE+-]*|NaN|Infinity)/g;
/** Holds such a value as text while the rest is parsed. */
const BOX = '\0exact';

function boxed(token: string): string {
  const digits = /^(-?\d+)(\.0+)?$/.exec(token)?.[1];
  const special = digits === undefined ? /^-?(NaN|Infinity)$/.test(token) : !Number.isSafeInteger(Number(digits));
  return special ? JSON.stringify({ [BOX]: digits ?? token }) : token;
}

/** A shorter text takes little memory however it nests. */
const MAX_UNCHECKED_LENGTH = 64 << 10;
const [QUOTE, OPEN, CLOSE] = [0x22, 0x5b, 0x5d];

const tooDeep = (): Error => new Error(`it nests more than ${MAX_DEPTH} deep`);

/** JSON.parse takes over 60 bytes for each bracket, so a long text is measured first. */
export function checkDepth(text: string): void {
  if (text.length <= MAX_UNCHECKED_LENGTH) return;
  for (let at = 0, depth = 0; at < text.length;) {
    const code = text.charCodeAt(at++);
    // Without this bit, a brace is a bracket.
    const bracket = code & ~0x20;
    if (code === QUOTE) at = afterString(text, at);
    else if (bracket === CLOSE) depth--;
    else if (bracket === OPEN && ++depth > MAX_DEPTH) throw tooDeep();
  }
}

function afterString(text: string, start: number): number {
  for (let quote = text.indexOf('"', start); quote >= 0; quote = text.indexOf('"', quote + 1)) {
    let escapes = 0;
    while (text[quote - 1 - escapes] === '\\') escapes++;
    if (escapes % 2 === 0) return quote + 1;
  }
  return text.length;
}

/** Whether a number is so large that it may have been rounded. */
function hasHugeNumber(value: Element, depth: number): boolean {
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (!isBranch(value)) return false;
  if (depth >= MAX_DEPTH) throw tooDeep();
  for (const item of Array.isArray(value) ? value : Object.values(value))
    if (hasHugeNumber(item, depth + 1)) return true;
  return false;
}

function unbox(value: Element, depth: number): Element {
  if (!isBranch(value)) return value;
  const record = value as Record<string, Element>;
  const token = record[BOX];
  if (typeof token === 'string') return /^-?\d+$/.test(token) ? BigInt(token) : Number(token);
  if (depth >= MAX_DEPTH) throw tooDeep();
  if (Array.isArray(value)) {
    for (let at = 0; at < value.length; at++) if (isBranch(value[at])) value[at] = unbox(value[at], depth + 1);
  } else {
    for (const key in record) if (isBranch(record[key])) setKey(record, key, unbox(record[key], depth + 1));
  }
  return value;
}

/** As JSON.parse, but it takes NaN and Infinity, and an integer past 2^53 becomes a bigint. */
export function parseJson(text: string): { value: Element; mayHaveBigints: boolean } {
  checkDepth(text);
  // To search a list of numbers for long ones costs as much as to parse it.
  if (!mayHaveNonFinite(text)) {
    const value = JSON.parse(text) as Element;
    if (!hasHugeNumber(value, 0)) return { value, mayHaveBigints: false };
  }
  return { value: unbox(JSON.parse(text.replace(TOKENS, boxed)) as Element, 0), mayHaveBigints: true };
}
