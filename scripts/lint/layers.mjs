// Imports point down the table of rooms, never up and never in a circle.
import { posix } from 'node:path';
import { cppIncludes, typeScriptImports } from './imports.mjs';

/** From the top. Rooms on one level may import each other, in one direction. */
const LEVELS = [
  ['src/cli'],
  ['src/index', 'src/testing', 'src/entry'],
  ['src/cluster'],
  ['src/dispatcher', 'src/worker'],
  ['src/dataset'],
  ['src/reader'],
  ['src/interop'],
  ['src/engine', 'src/sources'],
  ['src/graph'],
  ['src/tfjs'],
  ['src/rpc', 'src/storage'],
  ['src/element', 'src/native'],
  ['src/util', 'src/errors'],
  ['native/fuzz'],
  ['native/addon', 'native/test'],
  ['native/rpc', 'native/kernels', 'native/store', 'native/interop'],
  ['native/formats', 'native/arena'],
  ['native/element', 'native/codec'],
  ['native/common'],
];

/** Outside modules that belong to one room. */
const RESERVED = [
  { pattern: /^@tensorflow\//, room: 'src/tfjs' },
  { pattern: /^@aws-sdk\//, room: 'src/storage' },
  { pattern: /^(node\/)?(napi|node_api|js_native_api)[\w.-]*\.h$/, room: 'native/addon' },
];

/** The one file of each part that plugs TensorFlow's protocol in, and what it may import of src/interop. */
const SEAMS = new Map([
  ['src/dispatcher/service.ts', 'src/interop/dispatcher/index.ts'],
  ['src/worker/service.ts', 'src/interop/worker/relays.ts'],
  ['src/worker/executor/executor.ts', 'src/interop/worker/executor-relays.ts'],
  ['src/reader/service-reader.ts', 'src/interop/reader/index.ts'],
]);
const isInterop = (file) => file.startsWith('src/interop/');

/** A subfolder of src/interop is in the room of the part that it plugs into. */
const roomOf = (file) =>
  file
    .replace(/^src\/interop\/(?=\w+\/)/, 'src/')
    .replace(/\.ts$/, '')
    .split('/', 2)
    .join('/');
const levelOf = (room) => LEVELS.findIndex((rooms) => rooms.includes(room));

function resolve(file, specifier, sources) {
  const beside = posix.join(posix.dirname(file), specifier);
  if (!file.endsWith('.ts')) return [beside, `native/${specifier}`, specifier].find((path) => sources.has(path));
  if (!specifier.startsWith('.')) return undefined;
  const stem = beside.replace(/\.js$/, '');
  return [`${stem}.ts`, posix.join(stem, 'index.ts')].find((path) => sources.has(path));
}

function objection(from, to, typeOnly) {
  if (levelOf(to) >= 0 && levelOf(to) < levelOf(from)) return `${to} is above ${from}`;
  if (from === 'src/native' && !typeOnly && to !== from && to !== 'src/errors') {
    return 'src/native may import only src/errors and types';
  }
  return undefined;
}

/** One circle for each edge that closes one, in a graph given as a map from node to successors. */
function circles(graph) {
  const found = [];
  const done = new Set();
  const visit = (node, trail) => {
    if (trail.includes(node)) found.push([...trail.slice(trail.indexOf(node)), node]);
    else if (!done.has(node)) {
      for (const next of graph.get(node) ?? []) visit(next, [...trail, node]);
      done.add(node);
    }
  };
  for (const node of graph.keys()) visit(node, []);
  return found;
}

/** Takes a map from each source file's path to its text, and returns a message for each breach. */
export function layerViolations(sources) {
  const violations = [];
  // Files and rooms are both nodes: two rooms can need each other although no two files do.
  const graph = new Map();
  const link = (from, to) => graph.set(from, (graph.get(from) ?? new Set()).add(to));

  for (const [file, text] of sources) {
    const room = roomOf(file);
    if (levelOf(room) < 0) {
      violations.push(`${file}: ${room} has no level in scripts/lint/layers.mjs`);
      continue;
    }
    for (const { specifier, typeOnly } of file.endsWith('.ts') ? typeScriptImports(file, text) : cppIncludes(text)) {
      const owner = RESERVED.find(({ pattern }) => pattern.test(specifier))?.room ?? room;
      if (owner !== room) violations.push(`${file}: only ${owner} may import ${specifier}`);

      const target = resolve(file, specifier, sources);
      if (!target) continue;
      const crossesSeam = isInterop(target) && !isInterop(file) && !typeOnly && SEAMS.get(file) !== target;
      const reason = crossesSeam
        ? 'src/interop is reached only at its seams'
        : objection(room, roomOf(target), typeOnly);
      if (reason) violations.push(`${file}: imports ${target}, but ${reason}`);
      else {
        link(file, target);
        // Two rooms on one level may name each other's types.
        if (!typeOnly && roomOf(target) !== room) link(room, roomOf(target));
      }
    }
  }
  return [...violations, ...circles(graph).map((circle) => `circle of imports: ${circle.join(' -> ')}`)];
}
