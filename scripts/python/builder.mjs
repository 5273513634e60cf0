// Writes the part of python/ that mirrors the TypeScript API, so that the two cannot drift apart.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { inRoot } from '../lib/paths.mjs';
import { StepError } from '../lib/run.mjs';
import { pythonProgram } from '../setup/conda.mjs';
import { snakeCase } from './annotations.mjs';
import { readApi } from './signatures.mjs';

const PACKAGE = 'python/src/tensorfeed';
const WIDTH = 112;
const NOTE = '# `npm run api` writes this file from the TypeScript API.';
const IMPORTS = `from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from numpy.typing import NDArray

from ._steps import Builtin, ModuleFunction, absolute, camel_case, camel_keys, or_undefined, options_of
`;

/** The arguments whose own objects have keys in camel case. */
const NESTED_OPTIONS = ['features'];

/** TypeScript's comment, with Python's names and constants. */
function inPython(text) {
  const constants = {
    true: 'True',
    false: 'False',
    null: 'None',
    Null: 'None',
    Infinity: 'math.inf',
    NDArray: 'array',
  };
  return text
    .replace(/ `\w+` is (its|their|an element's) type, which is not checked\./, '')
    .replace(/ `\w+\(\w+\)` means `[^`]+`\./, '')
    .replace(/\b[a-z]+(?:[A-Z][a-z]+)+\b/g, snakeCase)
    .replace(/(?<!NA, )\b(true|false|[nN]ull|Infinity|NDArray)\b/g, (word) => constants[word])
    .replaceAll('\\', '\\\\');
}

const wrapped = (text, indent, hanging = indent) =>
  (text.match(new RegExp(`\\S(.{0,${WIDTH - hanging.length}}(?= |$))`, 'g')) ?? [])
    .map((line, at) => (at ? hanging : indent) + line)
    .join('\n');

function docstringOf(doc, parameters, indent) {
  const entries = parameters
    .filter((parameter) => parameter.doc)
    .map(({ name, doc: text }) =>
      wrapped(`${snakeCase(name)}: ${inPython(text)}`, `${indent}    `, `${indent}        `),
    );
  const parts = [wrapped(inPython(doc), indent), entries.length > 0 && `${indent}Args:\n${entries.join('\n')}`];
  const text = parts.filter(Boolean).join('\n\n');
  return text && `${indent}"""${text.trimStart()}\n${indent}"""\n`;
}

const declarationOf = ({ name, annotation, optional }) =>
  `${snakeCase(name)}: ${annotation}${optional ? `${annotation === 'Any' ? '' : ' | None'} = None` : ''}`;

function valueOf({ name, isPath, camel }) {
  const convert = isPath ? 'absolute' : camel ? 'camel_case' : NESTED_OPTIONS.includes(name) && 'camel_keys';
  return convert ? `${convert}(${snakeCase(name)})` : snakeCase(name);
}

/** `bodyOf` gets the method's name and its arguments, as Python. */
function functionOf({ name, doc, positional, options, shorthand }, { first = [], result, indent }, bodyOf) {
  const [short, keywords] = [true, false].map((side) =>
    (options ?? []).filter((one) => (one.name === shorthand) === side),
  );
  const parameters = [...first, ...[...positional, ...short].map(declarationOf)];
  if (keywords.length > 0) parameters.push('*', ...keywords.map(declarationOf));
  const args = positional.map((one) => (one.optional ? `or_undefined(${valueOf(one)})` : valueOf(one)));
  if (options) args.push(`options_of(${options.map((one) => `${one.name}=${valueOf(one)}`).join(', ')})`);
  return (
    `${indent}def ${snakeCase(name)}(${parameters.join(', ')}) -> ${result}:\n` +
    docstringOf(doc, [...positional, ...short, ...keywords], `${indent}    `) +
    `${indent}    return ${bodyOf([`"${name}"`, ...args].join(', '))}\n`
  );
}

const answerOf = (type, value) => (type === 'Any' ? value : `cast("${type}", ${value})`);

function operatorsFile({ sources, operators }) {
  const indent = '    ';
  const source = (method) =>
    `${indent}@classmethod\n${functionOf(method, { first: ['cls'], result: 'Dataset', indent }, (call) => `cls._source(${call})`)}`;
  const operator = (method) =>
    functionOf(method, { first: ['self'], result: method.result ?? 'Dataset', indent }, (call) =>
      method.result ? answerOf(method.result, `self._ask(${call})`) : `self._then(${call})`,
    );
  return `${NOTE}
${IMPORTS}from abc import ABC, abstractmethod
from typing import cast

if TYPE_CHECKING:
    from .dataset import Dataset

class Operators(ABC):
    """The methods of Dataset that are the same as in TypeScript."""

    @classmethod
    @abstractmethod
    def _source(cls, call: str, *args: Any) -> Dataset: ...

    @abstractmethod
    def _then(self, call: str, *args: Any) -> Dataset: ...

    @abstractmethod
    def _ask(self, question: str, *args: Any) -> Any: ...

${[...sources.map(source), ...operators.map(operator)].join('\n')}`;
}

function opsFile({ ops }) {
  const sorted = ops.toSorted((a, b) => a.name.localeCompare(b.name));
  return `${NOTE}
"""Built-in steps for \`map()\`. They run in the workers' native core, on whole batches at once."""
${IMPORTS}
__all__ = [${sorted.map(({ name }) => `"${snakeCase(name)}"`).join(', ')}]

${sorted.map((method) => functionOf(method, { result: 'Builtin', indent: '' }, (call) => `Builtin(${call})`)).join('\n')}`;
}

function optionsFile({ optionTypes }) {
  const fieldOf = ({ name, annotation, doc }) =>
    `    ${snakeCase(name)}: ${name === 'tls' ? 'bool | TlsOptions' : annotation.replace('str | bytes', 'str | bytes | PathLike[str]')}\n` +
    docstringOf(doc, [], '    ');
  const classOf = ({ name, options }) => `class ${name}(TypedDict, total=False):\n${options.map(fieldOf).join('')}`;
  return `${NOTE}\n${IMPORTS}\n${optionTypes.map(classOf).join('\n')}`;
}

/** Each file, with what it should hold. */
function files() {
  const api = readApi();
  const ruff = (file, input, ...args) =>
    execFileSync(pythonProgram('ruff'), [...args, '--quiet', '--stdin-filename', inRoot(file)], {
      input,
      encoding: 'utf8',
    });
  return Object.entries({ '_operators.py': operatorsFile, 'ops.py': opsFile, 'options.py': optionsFile }).map(
    ([name, textOf]) => {
      const file = `${PACKAGE}/${name}`;
      return {
        file,
        text: ruff(file, ruff(file, textOf(api), 'check', '--fix-only', '--select=F401,I,RUF036'), 'format'),
      };
    },
  );
}

export function renewPythonBuilder() {
  for (const { file, text } of files()) writeFileSync(inRoot(file), text);
}

export function checkPythonBuilder() {
  const stale = files().filter(
    ({ file, text }) => !existsSync(inRoot(file)) || readFileSync(inRoot(file), 'utf8') !== text,
  );
  if (stale.length === 0) return;
  throw new StepError(
    `${stale.map(({ file }) => file).join(', ')} no longer mirror the TypeScript API. Run \`npm run api\``,
  );
}
