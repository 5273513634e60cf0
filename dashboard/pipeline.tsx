import type { JSX } from 'preact';
import type { StepView } from '../src/dispatcher/dashboard/view';
import { percent, printable } from './format';

/** In pixels. The rows' height is also in the style sheet. */
const [ROW, LANE] = [28, 16];
const MOST_LANES = 5;

/** A step stays in the lane of its first input, and a source takes the first that nothing is waiting in. */
function lanesOf(steps: StepView[]): number[] {
  const lanes: number[] = [];
  const lastReader = steps.map((_, at) => steps.findLastIndex(({ inputs }) => inputs.includes(at + 1)));
  for (const [at, { inputs }] of steps.entries()) {
    const taken = new Set(lanes.filter((_, earlier) => lastReader[earlier] > at));
    let lane = inputs.length > 0 ? lanes[inputs[0] - 1] : 0;
    while (taken.has(lane)) lane++;
    lanes.push(Math.min(lane, MOST_LANES - 1));
  }
  return lanes;
}

function Graph({ steps }: { steps: StepView[] }): JSX.Element {
  const lanes = lanesOf(steps);
  const [x, y] = [(at: number) => (lanes[at] + 0.5) * LANE, (at: number) => (at + 0.5) * ROW];
  const edge = (from: number, to: number): string =>
    `M${x(from)} ${y(from)}V${y(to) - ROW}C${x(from)} ${y(to) - ROW / 2} ${x(to)} ${y(to) - ROW / 2} ${x(to)} ${y(to)}`;
  return (
    <svg width={(Math.max(...lanes) + 1) * LANE} height={steps.length * ROW} aria-hidden="true">
      <path d={steps.flatMap(({ inputs }, at) => inputs.map((input) => edge(input - 1, at))).join('')} />
      {steps.map((_, at) => (
        <circle key={at} cx={x(at)} cy={y(at)} r="4" />
      ))}
    </svg>
  );
}

function Step({ step, number, isBusiest }: { step: StepView; number: number; isBusiest: boolean }): JSX.Element {
  const { name, workersShare, trainerShare } = step;
  const place = trainerShare > workersShare ? 'in the trainer' : 'on workers';
  return (
    <li class={isBusiest ? 'busiest' : undefined}>
      <span class="name">
        <span class="muted">{number}</span> {printable(name)}
      </span>
      <span class="bar" title={`Mostly ${place}`}>
        <span class="on-workers" style={{ width: `${100 * workersShare}%` }} />
        <span class="in-trainer" style={{ width: `${100 * trainerShare}%` }} />
      </span>
      <span class="number">
        {percent(workersShare + trainerShare)}
        <span class="for-readers"> {place}</span>
      </span>
    </li>
  );
}

export function Pipeline({ steps }: { steps: StepView[] }): JSX.Element {
  const shares = steps.map(({ workersShare, trainerShare }) => workersShare + trainerShare);
  const most = Math.max(...shares);
  return (
    <section>
      <h3>Where the time goes</h3>
      <div class="pipeline">
        {steps.length > 0 && <Graph steps={steps} />}
        <ol>
          {steps.map((step, at) => (
            <Step key={at} step={step} number={at + 1} isBusiest={most > 0 && shares[at] === most} />
          ))}
        </ol>
      </div>
      <p class="legend muted" aria-hidden="true">
        <span class="on-workers" /> On workers <span class="in-trainer" /> In the trainer
      </p>
    </section>
  );
}
