// Prints what a program that was written for another release's client can no longer do with this one.
// usage: node scripts/compare-client.js OTHER_CHECKOUT

import { resolve } from "node:path";
import ts from "typescript";

const MAX_DEPTH = 8;
const entries = [process.argv[2], resolve(import.meta.dirname, "../..")].map((checkout) =>
  resolve(checkout, "web/client/src/index.ts"),
);
const program = ts.createProgram(entries, {
  strict: true,
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.NodeNext,
  types: [],
});
const checker = program.getTypeChecker();
const compared = new Map();

const isOptional = (symbol) => Boolean(symbol.flags & ts.SymbolFlags.Optional);
const isPrivate = (symbol) =>
  symbol.name.startsWith("#") ||
  Boolean(symbol.valueDeclaration && ts.getCombinedModifierFlags(symbol.valueDeclaration) & ts.ModifierFlags.Private);
const isBuiltIn = (type) =>
  type.symbol?.declarations?.some((node) => program.isSourceFileDefaultLibrary(node.getSourceFile())) &&
  !(type.objectFlags & ts.ObjectFlags.Mapped);
const isObject = (type) => Boolean(type.flags & (ts.TypeFlags.Object | ts.TypeFlags.Intersection));
const choices = (type) => (type.isUnion() ? type.types : [type]);
const isNothing = (type) => Boolean(type.flags & (ts.TypeFlags.Null | ts.TypeFlags.Undefined));

const isNowAbsent = (was, now) => choices(now).some(isNothing) && !choices(was).some(isNothing);
const isGeneric = (type) => Boolean(type.flags & (ts.TypeFlags.TypeParameter | ts.TypeFlags.Conditional));
/** Whether such a field may be absent depends on its route, so the comparison of `openapi.yaml` judges that. */
const isGenerated = (field) => field.declarations?.some((node) => node.getSourceFile().fileName.endsWith("/schema.ts"));

/** Objects and unions may grow, but an input may not need more, and an output may not go missing. */
function compare(was, now, place, isInput, depth) {
  if (was === now || depth > MAX_DEPTH) return [];
  const known = compared.get(was) ?? compared.set(was, new Map()).get(was);
  const key = `${now.id} ${isInput}`;
  if (!known.has(key)) {
    known.set(key, []); // A type that contains itself.
    const found = choices(was)
      .filter((choice) => !isGeneric(choice))
      .flatMap((choice) =>
        choices(now)
          .map((candidate) => compareChoice(choice, candidate, isInput, depth))
          .reduce((best, next) => (next.length < best.length ? next : best)),
      );
    known.set(key, found);
  }
  return known.get(key).map((found) => place + found);
}

function compareChoice(was, now, isInput, depth) {
  const inner = (old, current, place, input = isInput) => compare(old, current, place, input, depth + 1);
  if (!isObject(was) || !isObject(now) || (isBuiltIn(was) && was.symbol !== now.symbol)) {
    const fits = was.flags & ts.TypeFlags.Void || checker.isTypeAssignableTo(was, now);
    return fits ? [] : [`: ${checker.typeToString(was)} no longer fits`];
  }
  if (isBuiltIn(was) && was.objectFlags & ts.ObjectFlags.Reference) {
    const current = checker.getTypeArguments(now);
    return checker.getTypeArguments(was).flatMap((argument, index) => inner(argument, current[index], "[]"));
  }
  const found = [];
  for (const field of was.getProperties().filter((symbol) => !isPrivate(symbol))) {
    const current = now.getProperties().find((symbol) => symbol.escapedName === field.escapedName);
    if (!current) {
      found.push(`.${field.name}: is gone`);
      continue;
    }
    const types = [field, current].map((symbol) => checker.getTypeOfSymbol(symbol));
    if (!isInput && !isGenerated(field) && isNowAbsent(...types)) found.push(`.${field.name}: may now be absent`);
    found.push(...inner(...types, `.${field.name}`));
  }
  for (const field of isInput ? now.getProperties() : []) {
    const old = was.getProperty(field.name);
    if (!isOptional(field) && !isGenerated(field) && (!old || isOptional(old)))
      found.push(`.${field.name}: is now required`);
  }
  for (const kind of [ts.SignatureKind.Call, ts.SignatureKind.Construct]) {
    for (const [index, old] of checker.getSignaturesOfType(was, kind).entries()) {
      const current = checker.getSignaturesOfType(now, kind)[index];
      if (
        !current ||
        current.minArgumentCount > old.minArgumentCount ||
        current.parameters.length < old.parameters.length
      ) {
        found.push("(): takes other arguments");
        continue;
      }
      for (const [at, parameter] of old.parameters.entries()) {
        const types = [parameter, current.parameters[at]].map((symbol) => checker.getTypeOfSymbol(symbol));
        found.push(...inner(...types, `(${parameter.name})`, !isInput));
      }
      if (!isInput && isNowAbsent(old.getReturnType(), current.getReturnType())) found.push("(): may now be absent");
      found.push(...inner(old.getReturnType(), current.getReturnType(), "()"));
    }
  }
  return found;
}

/** Each export's type, and its value's if it is one. */
function exportsOf(entry) {
  const found = new Map();
  for (const alias of checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(entry)))) {
    const symbol = alias.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(alias) : alias;
    const isOnlyAType = alias.declarations.some(ts.isTypeOnlyImportOrExportDeclaration);
    if (symbol.flags & ts.SymbolFlags.Type) found.set(alias.name, checker.getDeclaredTypeOfSymbol(symbol));
    if (symbol.flags & ts.SymbolFlags.Value && !isOnlyAType)
      found.set(`typeof ${alias.name}`, checker.getTypeOfSymbol(symbol));
  }
  return found;
}

const [old, current] = entries.map(exportsOf);
const breaks = new Set(
  [...old].flatMap(([name, type]) =>
    current.has(name) ? compare(type, current.get(name), name, false, 0) : [`${name}: is gone`],
  ),
);
console.log([...breaks, `${old.size} exports compared, ${breaks.size} breaks`].join("\n"));
process.exitCode = breaks.size > 0 ? 1 : 0;
