// Reads the methods of Dataset and ops from the TypeScript source, as Python is to have them.
import ts from 'typescript';
import { inRoot } from '../lib/paths.mjs';
import { StepError } from '../lib/run.mjs';
import { annotationOf, hasCamelWords, isOptions, partsOf } from './annotations.mjs';

/** In python/src/tensorfeed/dataset.py, as Python's side of them is more than a step. */
export const HANDWRITTEN = ['map', 'split', 'zip', 'distribute', 'apply', 'iterator'];
/** They need JavaScript in the trainer, or Python has its own way, as `list(dataset)`. */
const LEFT_OUT = ['fromGraph', 'fromGenerator', 'toArray', 'toTfjs', 'writeTFRecord', 'signal', 'onNotice'];

/** The option that TypeScript also takes in place of the object of options. Python takes it by position too. */
const SHORTHANDS = { shuffle: 'bufferSize', cache: 'directory', sample: 'weights', interleave: 'cycleLength' };

/** The methods that give no dataset, with what they give. */
const RESULTS = {
  count: 'int',
  summarize: 'dict[str, dict[str, Any]]',
  vocabulary: 'list[Any]',
  save: 'int',
  cardinality: 'int | float | None',
  elementSpec: 'Any',
  explain: 'str',
};

/** The overload that takes the most, where that is not the first. */
const OVERLOADS = { imageFolder: 1, filter: 1, parseExample: 1, csv: 1, jsonLines: 1, parquet: 1, arrow: 1 };

export function readApi() {
  const { options } = ts.getParsedCommandLineOfConfigFile(inRoot('tsconfig.json'), {}, ts.sys);
  const program = ts.createProgram([inRoot('src/index.ts')], options);
  const checker = program.getTypeChecker();
  const exported = (name) =>
    checker.getAliasedSymbol(
      checker.tryGetMemberInModuleExports(
        name,
        checker.getSymbolAtLocation(program.getSourceFile(inRoot('src/index.ts'))),
      ),
    );
  const docOf = (item) => ts.displayPartsToString(item.getDocumentationComment(checker)).replace(/\s*\n\s*/g, ' ');

  function parameterOf(symbol, optional) {
    const [{ name }, type] = [symbol, checker.getTypeOfSymbol(symbol)];
    const annotation = annotationOf(checker, type, name);
    return {
      name,
      optional,
      annotation,
      doc: docOf(symbol),
      isPath: annotation.includes('PathLike'),
      camel: hasCamelWords(type),
    };
  }

  const optionsOf = (type) =>
    checker
      .getPropertiesOfType(type)
      .filter(
        (option) => !LEFT_OUT.includes(option.name) && !option.getJsDocTags().some(({ name }) => name === 'internal'),
      )
      .map((option) => parameterOf(option, Boolean(option.flags & ts.SymbolFlags.Optional)));

  function methodOf(symbol) {
    const { name } = symbol;
    const signatures = checker.getTypeOfSymbol(symbol).getCallSignatures();
    const signature = signatures[OVERLOADS[name] ?? 0];
    const method = {
      name,
      doc: [signature, ...signatures].map(docOf).find(Boolean) ?? '',
      positional: [],
      result: RESULTS[name],
    };
    for (const parameter of signature.parameters) {
      const optional = checker.isOptionalParameter(parameter.valueDeclaration) || name === 'parseExample';
      const parts = partsOf(checker.getTypeOfSymbol(parameter));
      if (parameter.name !== 'options') method.positional.push(parameterOf(parameter, optional));
      else {
        if (parts.length > 1 && !SHORTHANDS[name]) throw new StepError(`name the shorthand of ${name}() in SHORTHANDS`);
        method.options = optionsOf(parts.find((part) => isOptions(checker, part)));
        method.shorthand = SHORTHANDS[name];
      }
    }
    const givesDataset = checker.getReturnTypeOfSignature(signature).getProperty('shuffle') !== undefined;
    return { ...method, givesDataset };
  }

  const methodsOf = (type) =>
    checker
      .getPropertiesOfType(type)
      .filter(
        ({ name }) => /^[a-z]\w*$/.test(name) && name !== 'prototype' && ![...HANDWRITTEN, ...LEFT_OUT].includes(name),
      )
      .map(methodOf);
  const dataset = exported('Dataset');
  const operators = methodsOf(checker.getDeclaredTypeOfSymbol(dataset));
  const unknown = operators.find(({ givesDataset, result }) => !givesDataset && !result);
  if (unknown) throw new StepError(`say what ${unknown.name}() is to Python, in scripts/python/signatures.mjs`);
  const declared = (name) => optionsOf(checker.getDeclaredTypeOfSymbol(exported(name)));
  return {
    sources: methodsOf(checker.getTypeOfSymbol(dataset)),
    operators,
    ops: methodsOf(checker.getTypeOfSymbol(exported('ops'))),
    optionTypes: ['TlsOptions', 'DistributeOptions', 'RegisterOptions', 'SplitOptions'].map((name) => ({
      name,
      options: declared(name).filter((option) => option.name !== 'service'),
    })),
  };
}
