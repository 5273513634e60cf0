import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { WorkerView } from '../src/dispatcher/dashboard/view';
import { ago, bytes, counted, figure, percent, printable } from './format';
import { type Column, Table } from './table';

const PAGE_SIZE = 20;

/** `since` is what its age counts from. */
const STATES = {
  lost: { text: 'Lost', since: 'Lost', tone: 'bad' },
  draining: { text: 'Draining', since: 'Joined', tone: 'warn' },
  serving: { text: 'Serving', since: 'Joined', tone: 'good' },
  left: { text: 'Left', since: 'Left', tone: 'plain' },
};

const isHere = ({ state }: WorkerView): boolean => state === 'serving' || state === 'draining';
const rankOf = ({ state }: WorkerView): number => Object.keys(STATES).indexOf(state);
const deviceOf = ({ adapter }: WorkerView): string => printable(adapter) || 'CPU';

function numbers(title: string, value: (worker: WorkerView) => number, format = figure): Column<WorkerView> {
  return { title, cell: (worker) => (isHere(worker) ? format(value(worker)) : '–'), sortBy: value, numeric: true };
}

const COLUMNS: Column<WorkerView>[] = [
  { title: 'Address', cell: ({ address }) => printable(address), sortBy: ({ address }) => address },
  {
    title: 'State',
    cell: ({ state }) => <span class={`badge ${STATES[state].tone}`}>{STATES[state].text}</span>,
    sortBy: rankOf,
  },
  {
    ...numbers('Load', ({ busyShare }) => busyShare),
    cell: (worker) =>
      isHere(worker) ? (
        <span class="load">
          <span class="bar">
            <span class="on-workers" style={{ width: `${100 * worker.busyShare}%` }} />
          </span>
          {percent(worker.busyShare)}
        </span>
      ) : (
        '–'
      ),
  },
  numbers('Threads', ({ threads }) => threads),
  numbers('Elements a second', ({ elementsPerSecond }) => elementsPerSecond),
  numbers('Data a second', ({ bytesPerSecond }) => bytesPerSecond, bytes),
  numbers('Memory', ({ memoryBytes }) => memoryBytes, bytes),
  { title: 'Device', cell: deviceOf, sortBy: deviceOf },
  { title: 'Since', cell: ({ state, ageMs }) => `${STATES[state].since} ${ago(ageMs)}`, sortBy: ({ ageMs }) => ageMs },
];

function summaryOf(workers: WorkerView[]): string {
  const here = workers.filter(isHere);
  const threads = here.reduce((sum, worker) => sum + worker.threads, 0);
  const busy = here.reduce((sum, worker) => sum + worker.busyShare * worker.threads, 0);
  const lost = workers.filter(({ state }) => state === 'lost').length;
  const parts = [
    `${here.length} connected`,
    threads > 0 && `${counted(threads, 'thread')}, ${percent(busy / threads)} busy`,
  ];
  return [...parts, lost > 0 && `${lost} lost`].filter(Boolean).join(' · ');
}

export function Workers({ workers }: { workers: WorkerView[] }): JSX.Element {
  const [sought, setSought] = useState('');
  const matches = (worker: WorkerView): boolean =>
    `${worker.address} ${worker.state} ${deviceOf(worker)}`.toLowerCase().includes(sought.trim().toLowerCase());
  // Those that were lost lately come first. The others keep their places from one update to the next.
  const rows = workers.filter(matches).sort((a, b) => rankOf(a) - rankOf(b) || (isHere(a) ? 0 : a.ageMs - b.ageMs));
  return (
    <section class="card workers">
      <header>
        <h2>Workers</h2>
        <span class="muted">{summaryOf(workers)}</span>
        {(workers.length > PAGE_SIZE || sought !== '') && (
          <input
            type="search"
            aria-label="Find workers"
            placeholder="Address, state or device"
            value={sought}
            onInput={(event) => setSought(event.currentTarget.value)}
          />
        )}
      </header>
      <Table label="Workers" columns={COLUMNS} rows={rows} pageSize={PAGE_SIZE} />
      {rows.length === 0 && <p class="muted">No worker matches.</p>}
    </section>
  );
}
