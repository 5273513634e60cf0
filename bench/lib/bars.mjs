// Ratios as bars from 1x on a logarithmic scale, in SVG.
const WIDTH = 640;
const [LEFT, RIGHT, TOP] = [180, 580, 30];
const [BAR, BAR_GAP, ROW_GAP] = [13, 3, 9];
const FILLS = ['#2f81f7', '#d1822b'];

// An image follows the system's theme and a page need not, so it brings its own background.
const STYLE = `
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 14px; font-weight: 600 }
.back { fill: #fff } .grid { stroke: #d1d9e0 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .back { fill: #0d1117 } .grid { stroke: #3d444d }
}`;

const times = (ratio) => `${ratio.toLocaleString('en-US', { maximumSignificantDigits: ratio < 10 ? 2 : 3 })}x`;
const text = (x, y, words, anchor = 'start') => `<text x="${x}" y="${y}" text-anchor="${anchor}">${words}</text>`;
const upright = (x, top, bottom) => `<path class="grid" d="M${x} ${top}V${bottom}"/>`;
const box = (x, y, width, fill) => `<rect x="${x}" y="${y}" width="${width}" height="${BAR}" fill="${fill}"/>`;

function legendOf(series) {
  const [y, step] = [10, 130];
  return series.map((name, at) => box(LEFT + at * step, y, BAR, FILLS[at]) + text(LEFT + at * step + 18, y + 11, name));
}

/** Each panel has a scale of its own. Gives its shapes, and where it ends. */
function drawPanel({ title, rows }, series, top) {
  const ratios = rows.flatMap(({ bars }) => bars.map(({ value }) => value));
  const [low, high] = [Math.min(1, ...ratios), Math.max(2, ...ratios)].map(Math.log10);
  const xOf = (ratio) => Math.round(LEFT + ((RIGHT - LEFT) * (Math.log10(ratio) - low)) / (high - low));

  const shapes = [`<text class="title" x="${LEFT}" y="${top + 20}">${title}</text>`];
  let y = top + 34;
  for (const { label, bars } of rows) {
    shapes.push(text(LEFT - 10, y + (bars.length * (BAR + BAR_GAP)) / 2 + 3, label, 'end'));
    for (const { series: own, value } of bars) {
      const [from, to] = [xOf(Math.min(1, value)), xOf(Math.max(1, value))];
      shapes.push(box(from, y, Math.max(1, to - from), FILLS[series.indexOf(own)]), text(to + 6, y + 11, times(value)));
      y += BAR + BAR_GAP;
    }
    y += ROW_GAP;
  }
  const base = high > 1.5 ? 10 : 2;
  const ticks = Array.from({ length: 9 }, (_, power) => base ** (power - 2));
  const grid = ticks
    .filter((tick) => Math.log10(tick) >= low && Math.log10(tick) <= high)
    .flatMap((tick) => [upright(xOf(tick), top + 29, y - 5), text(xOf(tick), y + 9, times(tick), 'middle')]);
  return { shapes: [...grid, ...shapes], bottom: y + 20 };
}

/** Each panel has a `title` and `rows`, each row a `label` and `bars`, and each bar a `series` and a `value`. */
export function drawBars(panels) {
  const series = [...new Set(panels.flatMap(({ rows }) => rows.flatMap(({ bars }) => bars.map((bar) => bar.series))))];
  let height = TOP;
  const shapes = panels.flatMap((panel) => {
    const drawn = drawPanel(panel, series, height);
    height = drawn.bottom;
    return drawn.shapes;
  });
  const wordsFor = ({ label, bars }) => `${label}: ${bars.map(({ value }) => times(value)).join(', ')}`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" role="img">`,
    `<title>${panels.flatMap(({ title, rows }) => [title, ...rows.map(wordsFor)]).join('. ')}</title>`,
    `<style>${STYLE}\n</style>`,
    `<rect class="back" width="${WIDTH}" height="${height}" rx="6"/>`,
    ...legendOf(series),
    ...shapes,
    '</svg>\n',
  ].join('\n');
}
