import type { Columns } from '../../element/columns';
import { OWN_BUFFER_BYTES } from '../../element/memory';
import { NDArray } from '../../element/ndarray';
import { isRagged, RaggedArray, type RaggedColumns, tryStackRagged } from '../../element/ragged';
import type { Element } from '../../element/types';
import { Block } from '../blocks/block';
import { fromGapData, type GapData, toGapData } from '../blocks/block-wire';
import { PackedBlock, packTogether } from '../blocks/packed-block';
import { RaggedBlock, tableOf } from '../blocks/ragged-block';

type Numbers = NDArray<'float64'>;
interface Packed {
  bytes: NDArray<'uint8'>;
  starts: Numbers;
  ends: Numbers;
}
interface Lists {
  values: NDArray;
  lengths: Numbers;
}

/**
 * A block as fields of which the core can choose rows, so that no thread opens more of it than it needs. `form` is
 * 'rows', 'records', or the layout of columns as JSON.
 */
export type Table = [
  form: string,
  index: Numbers,
  pass: Numbers,
  gaps: (GapData | undefined)[] | undefined,
  ...content: (NDArray | Element[] | Packed | Lists)[],
];

const asArray = (numbers: Float64Array): Numbers => new NDArray('float64', [numbers.length], numbers);

function packedOf({ records, bytes: wanted }: PackedBlock): Packed {
  const { bytes, starts, ends } = records.bytes.length > 1.25 * wanted ? packTogether([records]) : records;
  const data = new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length);
  return { bytes: new NDArray('uint8', [data.length], data), starts: asArray(starts), ends: asArray(ends) };
}

/** Columns for the elements, if they are alike. A gap's place is filled by another element. */
function columnsOf(block: Block): RaggedColumns | undefined {
  const table = tableOf(block);
  if (table ?? block.bytes >= OWN_BUFFER_BYTES * block.length) return table;
  const [rows, { gaps }] = [block.views(), block];
  const standIn = rows.find((_, at) => !gaps?.[at]);
  return tryStackRagged(gaps ? rows.map((row, at) => (gaps[at] ? standIn : row)) : rows);
}

/** The result may share the block's memory. */
export function toTable(block: Block): Table {
  let gaps: Table[3];
  for (const gap of toGapData(block.gaps)) (gaps ??= new Array<undefined>(block.length).fill(undefined))[gap.at] = gap;
  const places = [asArray(block.index), asArray(block.pass), gaps] as const;
  if (block instanceof PackedBlock) return ['records', ...places, packedOf(block)];
  const table = columnsOf(block);
  if (!table) return ['rows', ...places, block.views()];
  const { layout, primitive, arrays } = table.columns;
  const fields = arrays.map((array, at) => {
    const values = table.ragged.at(at)?.values;
    return values ? { values, lengths: array as Numbers } : array;
  });
  return [JSON.stringify([layout, primitive]), ...places, ...fields];
}

/** Takes over rows that the core has chosen. `inOneRange` says that it has not copied them. */
export function fromTable([form, index, pass, gapData, ...content]: Table, inOneRange: boolean): Block {
  const positions = { index: index.data, pass: pass.data };
  if (form === 'records') {
    const { bytes, starts, ends } = content[0] as Packed;
    return new PackedBlock({ bytes: bytes.data, starts: starts.data, ends: ends.data }, positions, true);
  }
  const gaps = gapData && fromGapData(gapData.flatMap((gap, at) => (gap ? [{ ...gap, at }] : [])));
  // The core copies values of a fixed width, and shares all else with the chunk.
  if (form === 'rows') return new Block(content[0] as Element[], positions, gaps, true);
  const [layout, primitive] = JSON.parse(form) as [Columns['layout'], boolean[]];
  const fields = content as (NDArray | Lists)[];
  const arrays = fields.map((field) => (field instanceof NDArray ? field : field.lengths));
  const ragged = fields.map((field) =>
    field instanceof NDArray ? undefined : RaggedArray.of(field.values, field.lengths.data),
  );
  const shared = inOneRange || arrays.some(({ dtype }) => dtype === 'bytes');
  const table = { columns: { layout, arrays, primitive }, ragged };
  return isRagged(table)
    ? new RaggedBlock(table, positions, gaps, !shared)
    : new Block(table.columns, positions, gaps, shared);
}
