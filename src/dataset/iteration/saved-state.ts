import { type Checkpoint, START } from '../../engine/blocks/block';
import { plan } from '../../engine/plan/plan';
import { whyUnrepeatable } from '../../engine/plan/repeatable';
import { cycleOf, isDense, type Stage } from '../../engine/plan/stage';
import { inFirstOrders } from '../../engine/shuffling/first-orders';
import { FeedError, invalid } from '../../errors';
import type { FrozenFile, GraphNode } from '../../graph/node';
import { fingerprintOf, type OperatorSignature, shortHash, signaturesOf } from '../../graph/signature';
import { isPlainObject } from '../../util/checks';
import { type FunctionIdentities, identifyFunctions } from './function-identities';
import { freeSamplesOf, type Mixes } from './reweighting';
import { ShardedEnd } from './sharded-end';

/** Version 1 has no place in a sharded sequence, and its checkpoints are a subset of today's. */
export const STATE_VERSION = 2;
const MAX_LISTING_BYTES = 3000;
const MAX_FILES_NAMED = 16;

/** Where an iteration stands, as plain JSON. Only `version`, `epoch` and `delivered` are for users to read. */
export interface IteratorState {
  version: number;
  epoch: number;
  /** How many elements of the epoch have been returned. */
  delivered: number;
  [detail: string]: unknown;
}

export interface Position {
  epoch: number;
  seed: number;
  delivered: number;
  done: boolean;
  /** The stored key for a checkpoint. */
  mark: Checkpoint;
  /** What each dataset that is read by id turned out to be. */
  registered?: string[];
  /** For a pipeline that ends in a shard: how many elements all trainers have had of the sequence that they cut. */
  consumed?: number;
  /** The epoch began under version 1, and ends in its orders. */
  orders?: 1;
  mixes?: Mixes;
  /** The rest of the epoch runs without those, and `mark` counts from there. It is not stored. */
  shifted?: boolean;
}

/** What a state says of the pipeline that it belongs to. */
export interface Identity {
  fingerprint: string;
  /** Before its functions first ran, if that differs. */
  firstFingerprint?: string;
  /** For each operator: its name, and hashes of its arguments, its function or data, and its files. */
  operators?: string[][];
  /** Of how each operator runs. A checkpoint means something only to the same plan. */
  plan: string;
  /** Of how each shuffle runs, which decides its order. */
  shuffles: string;
}

const hashOfFile = ({ bytes, digest }: FrozenFile): string => shortHash([bytes, digest]);

function entryOf({ name, args, content, files }: OperatorSignature): string[] {
  const hashes = files.map(hashOfFile);
  return [name, args, content.slice(0, 8), ...(hashes.length > MAX_FILES_NAMED ? [shortHash(hashes)] : hashes)];
}

function mannerOf(stage: Stage): string {
  if (stage.kind === 'gathered') return 'gathered';
  return isDense(stage) ? 'indexed' : cycleOf(stage) ? 'cyclic' : 'streamed';
}

/** What a resume may change: the trainers and the batch size of an `end`, and the weights of samples. */
export interface Leeway {
  end?: ShardedEnd;
  weights: boolean;
}

function fixedArgsIn(root: GraphNode, { end, weights }: Leeway): (node: GraphNode) => unknown {
  const samples = new Set<GraphNode>(weights ? freeSamplesOf(root) : []);
  return (node) =>
    samples.has(node) ? [{ ...node.args, weights: undefined }, node.inputs.length] : end?.fixedArgsOf(node);
}

export function identityOf(root: GraphNode, functions: FunctionIdentities, leeway: Leeway): Identity {
  const [{ end }, argsOf] = [leeway, fixedArgsIn(root, leeway)];
  const signatures = signaturesOf(root, functions.now, argsOf);
  const [fingerprint, first] = [signatures, signaturesOf(root, functions.first, argsOf)].map(fingerprintOf);
  const manners = signatures.map(({ node }) => (end?.nodes.includes(node) ? '' : mannerOf(plan(node))));
  const operators = signatures.map(entryOf);
  // A shuffle of a whole stream gives the order that a shuffle of its positions does.
  const shuffles = manners
    .filter((_, at) => signatures[at].name === 'shuffle')
    .map((manner) => (manner === 'indexed' ? 'gathered' : manner));
  return {
    fingerprint,
    firstFingerprint: first === fingerprint ? undefined : first,
    // Without them, a refusal is only vaguer.
    operators: JSON.stringify(operators).length > MAX_LISTING_BYTES ? undefined : operators,
    plan: shortHash(manners),
    shuffles: shortHash(shuffles),
  };
}

/** `known` is a reason that shows only in a graph that was fetched by id. */
export function checkResumable(root: GraphNode, known?: string): void {
  const reason = known ?? whyUnrepeatable(root, plan);
  if (reason) {
    const fix = 'For a state, give each trainer its own job under distributed_epoch, with shard() before distribute()';
    throw new FeedError('FAILED_PRECONDITION', `This iteration has no state to save or resume: ${reason}. ${fix}`);
  }
}

export function saveState(identity: Identity, position: Position): IteratorState {
  const state: Record<string, unknown> = { version: STATE_VERSION, ...position, shifted: undefined, ...identity };
  return JSON.parse(JSON.stringify({ ...state, checksum: shortHash(sealedParts(state)) })) as IteratorState;
}

/** The states after each of a run of elements, for a trainer that cannot run this code. */
export interface StateSeries {
  /** JSON: the state after the last. */
  last: string;
  /** With each element `delivered` grows by one, and the count in `mark` and `consumed` by these. */
  markStep: number;
  consumedStep: number;
  /** The text that `checksum` is the hash of, with the strings "<delivered>", "<mark>" and "<consumed>" for those three. */
  sealed: string;
}

/** `before` is the place one element before `last`. */
export function stateSeries(identity: Identity, before: Position, last: Position): StateSeries {
  const state = saveState(identity, last);
  const blanks = {
    delivered: '<delivered>',
    mark: [last.mark[0], '<mark>'],
    consumed: last.consumed === undefined ? undefined : '<consumed>',
  };
  return {
    last: JSON.stringify(state),
    markStep: last.mark[1] - before.mark[1],
    consumedStep: (last.consumed ?? 0) - (before.consumed ?? 0),
    sealed: JSON.stringify(sealedParts({ ...state, ...blanks })),
  };
}

/** In a fixed order, because a store such as a jsonb column may reorder keys. */
function sealedParts({
  version,
  epoch,
  seed,
  delivered,
  done,
  mark,
  fingerprint,
  plan: manners,
  shuffles,
  firstFingerprint,
  registered,
  consumed,
  orders,
  mixes,
}: Record<string, unknown>): unknown[] {
  const optional = [firstFingerprint, registered].filter((part) => part !== undefined);
  const later = version === 1 ? [] : [version, consumed, orders, mixes];
  return [epoch, seed, delivered, done, mark, fingerprint, manners, shuffles, ...optional, ...later];
}

/** The checksum leaves the operators out, as they only word a refusal. */
const isListing = (value: unknown): value is string[][] => Array.isArray(value) && value.every(Array.isArray);

function differenceOf(saved: unknown, signatures: OperatorSignature[]): string {
  if (!isListing(saved)) return 'an operator, a function or an input file differs';
  const names = [saved.map(([name]) => name).join(', '), signatures.map(({ name }) => name).join(', ')];
  if (names[0] !== names[1]) return `it was saved from the operators ${names[0]}, and this dataset has ${names[1]}`;
  for (const [at, signature] of signatures.entries()) {
    const [, args, content, ...files] = saved[at];
    const [, ownArgs, ownContent, ...ownFiles] = entryOf(signature);
    const operator = `${signature.name}() (operator ${at + 1} of ${signatures.length})`;
    if (files.join() !== ownFiles.join()) {
      const named = files.length === ownFiles.length && ownFiles.length === signature.files.length;
      const changed = named ? signature.files.filter((_, file) => files[file] !== ownFiles[file]) : [];
      return changed.length > 0
        ? `the input file ${changed.map(({ path }) => path).join(', ')} has changed`
        : `the input files of ${operator} have changed`;
    }
    if (content !== ownContent) {
      return signature.node.op === 'slices'
        ? `the data or list of files of ${operator} differs`
        : `the function of ${operator}, or a value that it captures, differs`;
    }
    if (args !== ownArgs)
      return `the arguments of ${operator} differ; they are now ${JSON.stringify(signature.node.args).slice(0, 200)}`;
  }
  return 'a function or its data differs';
}

/** Checks that a state belongs to this pipeline. */
export function loadState(state: unknown, given: GraphNode, owner = 'iterator()'): Position {
  const subject = `option "resume" of ${owner}`;
  if (!isPlainObject(state) || typeof state.version !== 'number') {
    throw invalid(
      typeof state === 'string' ? 'an object, so parse the JSON first,' : 'what iterator.state() gave',
      subject,
      state,
    );
  }
  if (![1, STATE_VERSION].includes(state.version)) {
    throw new FeedError(
      'FAILED_PRECONDITION',
      `The state has version ${state.version}, and this tensorfeed reads versions 1 to ${STATE_VERSION}. Upgrade tensorfeed`,
    );
  }
  if (state.checksum !== shortHash(sealedParts(state))) {
    throw new FeedError(
      'DATA_LOSS',
      'The state has been changed or damaged since iterator.state() gave it. Resume from another, or start the epoch with iterator({ epoch })',
    );
  }
  const saved = state as unknown as Position & Identity;
  const orders = state.version === 1 ? 1 : saved.orders;
  const root = orders ? inFirstOrders(given) : given;
  checkResumable(root);
  const functions = identifyFunctions(root);
  const end = ShardedEnd.of(root);
  const savedEnd = saved.consumed === undefined ? undefined : end;
  const leeway = { end: savedEnd, weights: saved.mixes !== undefined };
  const own = identityOf(root, functions, leeway);
  const refuse = (difference: string): never => {
    const fix = `Resume on the pipeline that saved it, or start the epoch over with iterator({ epoch: ${saved.epoch} })`;
    throw new FeedError('FAILED_PRECONDITION', `The state belongs to another pipeline: ${difference}. ${fix}`);
  };
  const namesOf = ({ fingerprint, firstFingerprint = fingerprint }: Identity): string[] => [
    fingerprint,
    firstFingerprint,
  ];
  if (!namesOf(saved).some((name) => namesOf(own).includes(name)))
    refuse(differenceOf(saved.operators, signaturesOf(root, functions.now, fixedArgsIn(root, leeway))));
  if (saved.shuffles !== own.shuffles)
    refuse('a shuffle() is on the other side of distribute(), where it gives another order');
  const { epoch, seed, delivered, done, registered, consumed = end && delivered * end.elementsPerStep } = saved;
  const stored: Checkpoint = saved.plan === own.plan ? saved.mark : [null, saved.consumed ?? delivered];
  const mark = savedEnd ? savedEnd.fromSequence(stored) : stored;
  return {
    epoch,
    seed,
    delivered,
    done,
    registered,
    consumed,
    orders,
    mixes: saved.mixes,
    mark: mark ?? START,
    shifted: !mark,
  };
}
