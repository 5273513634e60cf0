// Prints results as Markdown.
import { availableParallelism, cpus, totalmem } from 'node:os';
import { median } from './timing.mjs';

const format = (value) =>
  value.toLocaleString(
    'en-US',
    Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 },
  );

function printTable(head, rows) {
  const lines = [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`);
  console.log(`\n${lines.join('\n')}`);
}

function summarise(values) {
  if (values.includes(undefined)) return '';
  const [middle, low, high] = [median(values), Math.min(...values), Math.max(...values)].map(format);
  return low === high ? middle : `${middle} (${low} to ${high})`;
}

export function describeMachine({ quick, isolated, tensorflow }) {
  const parts = [
    `${availableParallelism()} cores of ${cpus()[0]?.model ?? 'an unknown processor'}`,
    `${format(totalmem() / 1e9)} GB`,
    `Node ${process.versions.node}`,
    tensorflow ? `TensorFlow ${tensorflow}` : 'no TensorFlow',
    isolated ? 'loopback in a network namespace' : "the machine's shared loopback",
  ];
  const caveat = quick ? '\n\nThis is a quick run: its figures and verdicts mean nothing.' : '';
  return `${parts.join(', ')}. A cell holds the median, and the range over the runs.${caveat}`;
}

export function printFigures({ name, title, columns, skipped, runs, samples, failures }) {
  console.log(`\n### ${name}\n\n${title}. ${skipped ? `Skipped: ${skipped}` : `Runs: ${runs}`}.`);
  const measured = Object.entries(samples).filter(([, own]) => own.length > 0);
  const cells = (own) => Object.keys(columns).map((column) => summarise(own.map((sample) => sample[column])));
  const rows = measured.map(([label, own]) => [label, ...cells(own)]);
  if (rows.length > 0) printTable(['Case', ...Object.values(columns)], rows);
  for (const [label, [{ settings }]] of measured) if (settings) console.log(`\n${label} ran with ${settings}.`);
  for (const failure of failures) console.log(`\n**FAILED** ${failure}`);
}

export function printTargets(results) {
  const rows = results.flatMap(({ name, targets }) =>
    targets.map(({ what, value, unit, atLeast, atMost, met }) => {
      const amount = (number) => `${format(number)}${unit === 'x' ? '' : ' '}${unit}`;
      const bound =
        atLeast !== undefined ? `${amount(atLeast)} or more` : atMost !== undefined ? `${amount(atMost)} or less` : '';
      const verdict = met === undefined ? '' : met ? 'met' : '**missed**';
      return [name, what, Number.isNaN(value) ? 'not measured' : amount(value), bound, verdict];
    }),
  );
  if (rows.length === 0) return;
  console.log('\n### Ratios and targets');
  printTable(['Workload', 'Figure', 'Result', 'Target', 'Verdict'], rows);
}
