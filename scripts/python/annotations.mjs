// Python's annotation for a TypeScript type.
import ts from 'typescript';

const { TypeFlags: Is } = ts;

export const snakeCase = (name) =>
  name
    .replace(/([a-z\d])([A-Z])/g, '$1_$2')
    .replace(/([A-Z])([A-Z][a-z])/g, '$1_$2')
    .toLowerCase();

/** TypeScript has one type of number. These names take fractions, and all others whole numbers. */
const FRACTIONS =
  /^(brightness|contrast|saturation|hue|sigma|degrees|translate|shear|center|fill|value|alpha|stop|defaults|vocabulary|mean|std|factor|offset|on|off|scale|ratio|probability|weights|shares|pad\w*Value|where|\w+Ms)$/;

const BY_NAME = { Dataset: 'Dataset', URL: 'PathLike[str]', NDArray: 'NDArray[Any]', Uint8Array: 'bytes' };

export const partsOf = (type) => (type.isUnion() ? type.types : [type]).filter((part) => !(part.flags & Is.Undefined));

export const isOptions = (checker, type) =>
  Boolean(type.flags & (Is.Object | Is.Intersection)) &&
  !checker.isArrayLikeType(type) &&
  !(type.symbol?.name in BY_NAME) &&
  type.getCallSignatures().length === 0;

function annotationsOf(checker, type, name, depth) {
  const inner = (part) => annotationOf(checker, part, name, depth + 1);
  if (type.flags & Is.TypeParameter) {
    const constraint = checker.getBaseConstraintOfType(type);
    return constraint && constraint !== type ? inner(constraint) : 'Any';
  }
  if (type.flags & Is.BooleanLike) return 'bool';
  if (type.flags & Is.Null) return 'None';
  if (type.flags & Is.BigIntLike) return 'int';
  if (type.flags & Is.NumberLike) return FRACTIONS.test(name) ? 'float' : 'int';
  if (type.flags & Is.StringLike) return 'str';
  if (type.symbol?.name === 'ModuleExport' || type.getCallSignatures().length > 0) return 'ModuleFunction';
  if (type.symbol?.name in BY_NAME) return BY_NAME[type.symbol.name];
  if (depth > 1 || !(type.flags & Is.Object)) return 'Any';
  if (checker.isArrayLikeType(type)) return `Sequence[${inner(type.getNumberIndexType())}]`;
  const values = type.getStringIndexType() ?? (type.aliasTypeArguments ?? []).at(1);
  return `Mapping[str, ${values ? inner(values) : 'Any'}]`;
}

/** `name` is that of the parameter or option. */
export function annotationOf(checker, type, name, depth = 0) {
  const parts = partsOf(type);
  const words = parts.filter((part) => part.isStringLiteral()).flatMap(({ value }) => [snakeCase(value), value]);
  const others = parts
    .filter((part) => !part.isStringLiteral())
    .flatMap((part) => annotationsOf(checker, part, name, depth));
  if (others.includes('Any')) return 'Any';
  const literal = words.length > 0 ? [`Literal[${[...new Set(words)].map((word) => `"${word}"`).join(', ')}]`] : [];
  return [...new Set([...literal, ...others])].join(' | ');
}

/** Whether it has a value in camel case, which Python may write in snake case. */
export function hasCamelWords(type) {
  return partsOf(type).some((part) => part.isStringLiteral() && snakeCase(part.value) !== part.value);
}
