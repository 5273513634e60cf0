import { type GraphNode, traitsOf } from '../../graph/node';

type PlaceOf = (position: number) => string | undefined;

const placesBySource = new WeakMap<GraphNode, PlaceOf | undefined>();

/** Lets errors say where the elements of a source lie in its files. */
export function namePlaces(source: GraphNode, placeOf: PlaceOf | undefined): void {
  placesBySource.set(source, placeOf);
}

function placesIn(node: GraphNode, position: number): (string | undefined)[] {
  const { elements } = traitsOf(node);
  // The position is then only that of one element among several.
  if (elements === 'groups') return [undefined];
  if (node.inputs.length === 0) return [placesBySource.get(node)?.(position)];
  // A zipped element has the position of its first part. After a mix, it may be from any input.
  return (elements === 'pairs' ? node.inputs.slice(0, 1) : node.inputs).flatMap((input) => placesIn(input, position));
}

/** Where in a file the element lies that reaches `node` from this source position, if that can be told. */
export function placeOfInput(node: GraphNode, position: number): string | undefined {
  const places = node.inputs.length > 0 ? placesIn(node.inputs[0], position) : [];
  const known = [...new Set(places)].filter((place) => place !== undefined);
  return known.length > 0 ? known.join(' or ') : undefined;
}
