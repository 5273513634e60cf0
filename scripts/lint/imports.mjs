import ts from 'typescript';

const namesOnlyTypes = (names) => names?.elements?.length > 0 && names.elements.every((name) => name.isTypeOnly);

/** The specifier through which a node imports a module, if it does, and whether the compiler erases that import. */
function importIn(node) {
  if (ts.isImportDeclaration(node)) {
    const { isTypeOnly, name, namedBindings } = node.importClause ?? {};
    return [node.moduleSpecifier, isTypeOnly || (!name && namesOnlyTypes(namedBindings))];
  }
  if (ts.isExportDeclaration(node)) return [node.moduleSpecifier, node.isTypeOnly || namesOnlyTypes(node.exportClause)];
  if (ts.isExternalModuleReference(node)) return [node.expression, node.parent.isTypeOnly];
  if (ts.isImportTypeNode(node)) return [node.argument.literal, true];
  if (ts.isCallExpression(node) && /^(import|require|createRequire\(.*\))$/.test(node.expression.getText())) {
    return [node.arguments[0], false];
  }
  return [];
}

export function typeScriptImports(file, text) {
  const found = [];
  const visit = (node) => {
    const [specifier, typeOnly = false] = importIn(node);
    if (specifier && ts.isStringLiteralLike(specifier)) found.push({ specifier: specifier.text, typeOnly });
    ts.forEachChild(node, visit);
  };
  visit(ts.createSourceFile(file, text, ts.ScriptTarget.Latest, true));
  return found;
}

export function cppIncludes(text) {
  return [...text.matchAll(/^\s*#\s*include\s*["<](.+?)[">]/gm)].map(([, specifier]) => ({ specifier }));
}
