// Reads what each entry point exports, with its doc comments, as plain data.
// It asks the compiler, because API Extractor's model has neither the members of `ops` nor inherited options.
import { readFileSync } from 'node:fs';
import path from 'node:path';
import ts from 'typescript';
import { inRoot } from '../lib/paths.mjs';

const { SymbolFlags, ModifierFlags, TypeFormatFlags } = ts;
const SPELLED_OUT =
  TypeFormatFlags.NoTruncation | TypeFormatFlags.InTypeAlias | TypeFormatFlags.UseSingleQuotesForStringLiteralType;

const LONGEST_CHOICE = 8;

const oneLine = (text) =>
  text
    .replace(/\/\*\*.*?\*\//gs, '')
    .replace(/\s+/g, ' ')
    .replace(/([(<]) | ([)>](?!=))/g, '$1$2')
    .replace(/[,;]( ?[)}])/g, '$1')
    .trim();

const isInternal = (item) => item.getJsDocTags().some(({ name }) => name === 'internal');
const isHidden = (node) => ts.getCombinedModifierFlags(node) & ModifierFlags.NonPublicAccessibilityModifier;
const isOurs = (node) => !node.getSourceFile().fileName.includes('/node_modules/');
const isPublic = (symbol) =>
  /^[a-z]\w*$/i.test(symbol.name) &&
  !isInternal(symbol) &&
  symbol.declarations?.some((node) => isOurs(node) && !isHidden(node));

function entryPoints() {
  const { name, exports } = JSON.parse(readFileSync(inRoot('package.json'), 'utf8'));
  return Object.entries(exports)
    .filter(([, { types }]) => types)
    .map(([entry, { types }]) => ({
      specifier: path.posix.join(name, entry),
      file: inRoot(types.replace('dist/', 'src/').replace('.d.ts', '.ts')),
    }));
}

class Reader {
  constructor(checker, exported) {
    this.checker = checker;
    this.exported = exported;
  }

  docOf(item) {
    return ts.displayPartsToString(item.getDocumentationComment(this.checker)).replace(/\s*\n\s*/g, ' ');
  }

  /** A short choice of words is spelled out, as its name is mostly not exported. */
  typeOf(symbol) {
    const { checker } = this;
    const written = symbol.declarations[0].type;
    const declared = checker.getTypeOfSymbol(symbol);
    const isGeneric = !written || checker.getTypeFromTypeNode(written).isTypeParameter();
    const type = checker.getNonNullableType((isGeneric && checker.getBaseConstraintOfType(declared)) || declared);
    const parts = type.isUnion() ? type.types : [type];
    if (parts.length <= LONGEST_CHOICE && parts.some((part) => part.isStringLiteral()))
      return checker.typeToString(type, undefined, SPELLED_OUT);
    return isGeneric ? checker.typeToString(type) : oneLine(written.getText());
  }

  callOf(name, signature) {
    const { typeParameters, parameters, type } = signature.declaration;
    const generics = typeParameters ? `<${typeParameters.map((one) => one.name.text).join(', ')}>` : '';
    const options = signature.parameters.find((parameter) => parameter.name === 'options');
    const isNamed = ts.isConstructorDeclaration(signature.declaration) || this.namesExport(options);
    const fields = isNamed || !options ? [] : this.membersOf(this.objectPartOf(options));
    const textOf = (node) => {
      const isListed = fields.length > 0 && node === options.valueDeclaration;
      return isListed ? `options${this.checker.isOptionalParameter(node) ? '?' : ''}` : oneLine(node.getText());
    };
    return {
      head: `${name}${generics}(${parameters.map(textOf).join(', ')})`,
      result: type && oneLine(type.getText()),
      doc: this.docOf(signature),
      options: fields,
    };
  }

  namesExport(parameter) {
    const words = parameter?.valueDeclaration.type?.getText().match(/\w+/g) ?? [];
    return this.exported.has(words[0]);
  }

  objectPartOf(symbol) {
    return this.checker.getNonNullableType(this.checker.getTypeOfSymbol(symbol));
  }

  callsOf(name, signatures) {
    return signatures
      .filter((signature) => signature.declaration && !isHidden(signature.declaration) && !isInternal(signature))
      .filter((signature) => isOurs(signature.declaration))
      .map((signature) => this.callOf(name, signature));
  }

  memberOf(symbol) {
    const { name, flags } = symbol;
    const isWrittenAsValue = symbol.declarations.some(ts.isPropertySignature);
    const calls = isWrittenAsValue ? [] : this.callsOf(name, this.checker.getTypeOfSymbol(symbol).getCallSignatures());
    if (calls.length > 0) return { name, calls };
    const optional = Boolean(flags & SymbolFlags.Optional);
    return { name, optional, type: this.typeOf(symbol), doc: this.docOf(symbol) };
  }

  membersOf(type) {
    const symbols = this.checker.getPropertiesOfType(type).filter(isPublic);
    return symbols.map((symbol) => this.memberOf(symbol));
  }

  exportOf(name, symbol) {
    const { checker } = this;
    const about = { name, doc: this.docOf(symbol) };
    if (symbol.flags & SymbolFlags.Function) return { kind: 'function', ...this.memberOf(symbol) };
    if (symbol.flags & SymbolFlags.Variable)
      return { kind: 'object', ...about, members: this.membersOf(checker.getTypeOfSymbol(symbol)) };
    const type = checker.getDeclaredTypeOfSymbol(symbol);
    if (symbol.flags & SymbolFlags.Class) {
      const statics = checker.getTypeOfSymbol(symbol);
      const constructors = this.callsOf(`new ${name}`, statics.getConstructSignatures());
      return { kind: 'class', ...about, constructors, statics: this.membersOf(statics), members: this.membersOf(type) };
    }
    if (symbol.flags & SymbolFlags.Interface || type.isIntersection())
      return { kind: 'type', ...about, members: this.membersOf(type) };
    const isWords = type.isUnion() && type.types.every((part) => part.isStringLiteral());
    const written = oneLine(symbol.declarations[0].type.getText());
    return { kind: 'type', ...about, alias: isWords ? checker.typeToString(type, undefined, SPELLED_OUT) : written };
  }
}

/** Gives `{ specifier, exports }` for each entry point, with its exports sorted by name. */
export function readDeclarations() {
  const entries = entryPoints();
  const { options } = ts.getParsedCommandLineOfConfigFile(inRoot('tsconfig.json'), {}, ts.sys);
  const program = ts.createProgram(
    entries.map(({ file }) => file),
    options,
  );
  const checker = program.getTypeChecker();
  const exportsOf = (file) => checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)));
  const reader = new Reader(checker, new Set(entries.flatMap(({ file }) => exportsOf(file).map(({ name }) => name))));
  return entries.map(({ specifier, file }) => ({
    specifier,
    exports: exportsOf(file)
      .map((symbol) => reader.exportOf(symbol.name, checker.getAliasedSymbol(symbol)))
      .sort((a, b) => a.name.localeCompare(b.name, 'en')),
  }));
}
