// The page itself: one file, with no script and nothing to fetch.
import { formatShape } from '../../element/dtype';
import { withoutSecrets } from '../../errors';
import { counted, shortened } from '../../util/text';
import type { Cell, Column } from './columns';
import { type Content, type Markup, markup } from './markup';
import type { Picture } from './pictures';
import type { Sample } from './sample';
import { STYLE } from './style';
import { formatNumber, withCommas } from './values';

const POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";
const MAX_NAME = 60;
const MAX_MESSAGE = 2000;
const MAX_OPERATORS_TEXT = 50_000;
/** A few fields, of which one is longer than this, read better one under another than as a table. */
const DOCUMENT = { characters: 120, fields: 8 };

export interface PageContent {
  title: string;
  cardinality: number | null;
  /** What `explain()` gives. */
  operators: string;
  sample: Sample;
  columns: Column[];
  fieldCount: number;
}

type Shown = Column & { cells: Cell[] };

const nameOf = ({ name }: Column): string => shortened(name, MAX_NAME) || '(element)';
const several = (count: number, noun: string): string => counted(count, noun).replace(/^\d+/, withCommas(count));
const batchesOr = ({ batched }: Sample, count: number): string =>
  batched ? `${withCommas(count)} ${count === 1 ? 'batch' : 'batches'}` : several(count, 'element');

function summaryOf({ sample, cardinality }: PageContent): string {
  const shown = `${several(sample.examples.length, 'example')} from the start of the first epoch`;
  if (cardinality === null) return `${shown}.`;
  return `${shown}, which ${cardinality === Infinity ? 'never ends' : `has ${batchesOr(sample, cardinality)}`}.`;
}

function notesOf({ statistics: { nan, infinite, missing, lengths, onlyFirst }, absent, description }: Column): Content {
  const faults = Object.entries({ NaN: nan, infinite, missing: missing + absent })
    .filter(([, count]) => count > 0)
    .map(([what, count]) => `${withCommas(count)} ${what}`);
  const notes = [
    description,
    lengths && `${[...new Set(lengths)].map(withCommas).join(' to ')} character${lengths[1] === 1 ? '' : 's'}`,
    onlyFirst && `The figures are of the first ${withCommas(onlyFirst)} values`,
  ].filter(Boolean);
  return [faults.length > 0 && markup`<span class="alert">${faults.join(', ')}</span> `, notes.join('. ')];
}

function fieldRow(column: Column): Markup {
  const figures = (['min', 'max', 'mean'] as const).map((name) => {
    const value = column.statistics[name];
    return markup`<td class="number" data-name="${name}">${value !== undefined && formatNumber(value)}</td>`;
  });
  const shape = column.shape && formatShape(column.shape).replaceAll('null', '?');
  return markup`<tr><th scope="row">${nameOf(column)}</th><td class="type">${column.dtype}</td><td class="type">${shape}</td>${figures}<td>${notesOf(column)}</td></tr>\n`;
}

function fieldsSection({ sample, columns, fieldCount }: PageContent): Markup {
  const varies = columns.some(({ shape }) => shape?.includes(null)) && ' An axis shown as ? varies.';
  const leftOut =
    fieldCount > columns.length && ` These are the first ${columns.length} of ${withCommas(fieldCount)} fields.`;
  return markup`<h2>Fields</h2>
<p class="faint">Of the first ${batchesOr(sample, sample.elements.length).replace(/^1 /, '')}.${varies}${leftOut}</p>
<div class="scroll" tabindex="0" role="region" aria-label="Fields"><table class="fields">
<thead><tr><th>Field</th><th>Dtype</th><th>Shape</th><th class="number">Min</th><th class="number">Max</th><th class="number">Mean</th><th>Notes</th></tr></thead>
<tbody>
${columns.map(fieldRow)}</tbody></table></div>`;
}

function figureOf(picture: Picture, column: Column, example: number, named: boolean): Markup {
  if ('problem' in picture) return markup`<p class="alert">${nameOf(column)}: ${shortened(picture.problem, 200)}</p>`;
  const { png, width, height, shrunk } = picture;
  const isSizeUnsaid =
    !column.shape || column.shape.filter((length) => length === width || length === height).length < 2;
  const caption = [named && nameOf(column), isSizeUnsaid && `${width} × ${height}`].filter(Boolean).join(', ');
  const source = `data:image/png;base64,${Buffer.from(png).toString('base64')}`;
  const style = !shrunk && Math.max(width, height) < 128 && markup` class="pixels"`;
  return markup`<figure><img${style} alt="${nameOf(column)} of example ${example}" src="${source}">${caption !== '' && markup`<figcaption>${caption}</figcaption>`}</figure>`;
}

function textOf({ words, values }: Cell): Content {
  const style = values === 'NaN' ? 'values alert' : 'values';
  return [
    words !== undefined && markup`<span class="words">${words}</span>`,
    values !== undefined && markup`<span class="${style}">${values}</span>`,
  ];
}

function cardsOf(columns: Shown[], count: number): Markup {
  const examples = Array.from({ length: count }, (_, at) => at);
  const picturesIn = (at: number): number =>
    columns.reduce((sum, { cells }) => sum + (cells[at].pictures?.length ?? 0), 0);
  const most = Math.max(...examples.map(picturesIn));
  const cards = examples.map((at) => {
    const figures = columns.flatMap((column) =>
      (column.cells[at].pictures ?? []).map((picture) => figureOf(picture, column, at, most > 1)),
    );
    const entries = columns
      .filter(({ cells }) => (cells[at].words ?? cells[at].values) !== undefined)
      .map((column) => markup`<div><dt>${nameOf(column)}</dt><dd>${textOf(column.cells[at])}</dd></div>`);
    return markup`<li>${figures.length > 0 && markup`<div class="pictures">${figures}</div>`}<dl>${entries}</dl></li>\n`;
  });
  return markup`<ol class="${most === 0 ? 'documents' : most === 1 ? 'grid' : 'grid several'}">\n${cards}</ol>`;
}

function tableOf(columns: Shown[], count: number): Markup {
  const styles = columns.map(
    ({ cells }) =>
      cells.every(
        ({ words, values = '0' }) => words === undefined && /^(-?[\d.]+(e.\d+)?|NaN|null|-?Infinity)$/.test(values),
      ) && markup` class="number"`,
  );
  const rows = Array.from({ length: count }, (_, at) => {
    const cells = columns.map(
      ({ cells: own }, place) => markup`<td${styles[place]}><div>${textOf(own[at])}</div></td>`,
    );
    return markup`<tr><td class="number faint">${at}</td>${cells}</tr>\n`;
  });
  return markup`<div class="scroll rows" tabindex="0" role="region" aria-label="Examples"><table>
<thead><tr><th class="number">#</th>${columns.map((column, place) => markup`<th${styles[place]}>${nameOf(column)}</th>`)}</tr></thead>
<tbody>
${rows}</tbody></table></div>`;
}

function examplesSection({ sample, columns, fieldCount }: PageContent): Markup {
  const shown = columns.filter((column): column is Shown => column.cells !== undefined);
  const cells = shown.flatMap((column) => column.cells);
  const areDocuments =
    shown.length <= DOCUMENT.fields &&
    cells.some(({ words, values }) => (words ?? values ?? '').length > DOCUMENT.characters);
  const layOut = areDocuments || cells.some(({ pictures }) => pictures) ? cardsOf : tableOf;
  return markup`<h2>Examples</h2>
${fieldCount > shown.length && markup`<p class="faint">With the first ${shown.length} of their ${withCommas(fieldCount)} fields.</p>`}
${layOut(shown, sample.examples.length)}`;
}

export function pageOf(content: PageContent): string {
  const { title, sample, operators } = content;
  const warnings = [
    ...sample.warnings,
    ...(sample.failure ? [`The pipeline failed after these examples: ${sample.failure.message}`] : []),
  ];
  return markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Preview of ${title}</title>
${STYLE}
</head>
<body>
<main>
<h1>${title}</h1>
<p class="faint">${summaryOf(content)}</p>
${warnings.map((warning) => markup`<p class="warning">${shortened(withoutSecrets(warning), MAX_MESSAGE)}</p>\n`)}
${fieldsSection(content)}
${examplesSection(content)}
<details><summary>Pipeline</summary><pre class="scroll" tabindex="0">${shortened(withoutSecrets(operators), MAX_OPERATORS_TEXT)}</pre></details>
</main>
</body>
</html>
`.source;
}
