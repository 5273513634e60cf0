import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { JobView, NoticeView, TrainerView } from '../src/dispatcher/dashboard/view';
import { Chart } from './chart';
import { ago, duration, figure, percent, printable } from './format';
import { Pipeline } from './pipeline';
import { type Column, Table } from './table';

const FIRST_NOTICES = 2;

/** By bottleneck. */
const BADGES: Partial<Record<string, [text: string, tone: string]>> = {
  trainer: ['Well fed', 'good'],
  workers: ['Waits for workers', 'bad'],
  reader: ['Waits for its own thread', 'warn'],
  transport: ['Waits for the transport', 'warn'],
};

function numbers(title: string, value: (trainer: TrainerView) => number, format = figure): Column<TrainerView> {
  return { title, cell: (trainer) => format(value(trainer)), sortBy: value, numeric: true };
}

const TRAINER_COLUMNS: Column<TrainerView>[] = [
  { title: 'Process', cell: ({ process }) => printable(process), sortBy: ({ process }) => process },
  numbers('Waiting', ({ waitShare }) => waitShare, percent),
  numbers('Per second', ({ elementsPerSecond }) => elementsPerSecond),
  numbers('Read', ({ elements }) => elements),
  numbers('Ignored', ({ ignoredErrors }) => ignoredErrors),
  numbers('Heard', ({ ageMs }) => ageMs, ago),
];

function titleOf({ name, datasetId, steps }: JobView): JSX.Element {
  if (name !== '') return <>{printable(name)}</>;
  const sources = new Set(steps.filter(({ inputs }) => inputs.length === 0).map((step) => step.name));
  return (
    <>
      {printable([...sources].join(', '))} <span class="muted id">{printable(datasetId.slice(0, 12))}</span>
    </>
  );
}

function Figures({ waitShare, elementsPerSecond, epoch, progress, leftMs }: JobView): JSX.Element {
  const figures = [
    ['Waiting for input', percent(waitShare)],
    ['Elements a second', figure(elementsPerSecond)],
    [`Epoch ${epoch}`, progress === undefined ? 'No known end' : `${percent(progress)} read`],
    ['Left of the epoch', leftMs === undefined ? '–' : duration(leftMs)],
  ];
  return (
    <>
      <dl class="figures">
        {figures.map(([term, value], at) => (
          <div key={at}>
            <dt>{term}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      {progress !== undefined && <progress value={progress} aria-label={`Epoch ${epoch}`} />}
    </>
  );
}

function Notices({ notices }: { notices: NoticeView[] }): JSX.Element {
  const [showsAll, setShowsAll] = useState(false);
  return (
    <section>
      <h3>Notices and ignored errors</h3>
      {notices.length === 0 && <p class="muted">None so far.</p>}
      <ul class="notices">
        {notices.slice(0, showsAll ? undefined : FIRST_NOTICES).map(({ text, process, ignoredError, ageMs }) => (
          <li key={text} class={ignoredError ? 'ignored' : undefined}>
            <span class="muted">
              {ignoredError ? 'Ignored error' : 'Notice'} · {ago(ageMs)} · {printable(process)}
            </span>
            {text.split('\n').map(printable).join('\n')}
          </li>
        ))}
      </ul>
      {notices.length > FIRST_NOTICES && (
        <button type="button" aria-expanded={showsAll} onClick={() => setShowsAll(!showsAll)}>
          {showsAll ? 'Show fewer' : `Show all ${notices.length}`}
        </button>
      )}
    </section>
  );
}

function Details(job: JobView): JSX.Element {
  const { history, steps, trainers, notices } = job;
  const times = history.map(([ageMs]) => -ageMs / 1000);
  return (
    <div class="details">
      <Figures {...job} />
      <div class="pair">
        <Chart
          title="Waiting for input"
          data={[times, history.map((point) => point[2])]}
          format={percent}
          colour="--warn"
          top={1}
        />
        <Chart
          title="Elements a second"
          data={[times, history.map((point) => point[1])]}
          format={figure}
          colour="--accent"
        />
      </div>
      <div class="pair">
        <Pipeline steps={steps} />
        <div>
          <section>
            <h3>Trainers</h3>
            <Table
              label="Trainers"
              columns={TRAINER_COLUMNS}
              rows={trainers.toSorted((a, b) => b.waitShare - a.waitShare)}
              pageSize={8}
            />
          </section>
          <Notices notices={notices} />
        </div>
      </div>
    </div>
  );
}

export function Job({ job, startsOpen }: { job: JobView; startsOpen: boolean }): JSX.Element {
  const [isOpen, setOpen] = useState(startsOpen);
  const { endedMsAgo, bottleneck, verdict } = job;
  const ended = endedMsAgo !== undefined;
  const [badge, tone] = ended ? [`Ended ${ago(endedMsAgo)}`, 'plain'] : (BADGES[bottleneck] ?? ['Measuring', 'plain']);
  return (
    <article class={`card job ${tone}`}>
      <header>
        <h2>{titleOf(job)}</h2>
        <span class={`badge ${tone}`}>{badge}</span>
        <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          Details
        </button>
      </header>
      <p class="verdict">
        {ended && 'At its last report: '}
        {printable(verdict)}
      </p>
      {isOpen && <Details {...job} />}
    </article>
  );
}
