// The status page's main file.
import { type JSX, render } from 'preact';
import type { ServiceView } from '../src/dispatcher/dashboard/view';
import { counted, duration, printable } from './format';
import { Job } from './job';
import { type Status, useStatus } from './use-status';
import { Workers } from './workers';

const OPEN_JOBS = 3;

function Lock({ wasWrong, unlock }: { wasWrong: boolean; unlock: (token: string) => void }): JSX.Element {
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    unlock((new FormData(event.currentTarget as HTMLFormElement).get('token') as string).trim());
  };
  return (
    <form class="card lock" onSubmit={submit}>
      <label for="token">This service asks for its token, which is in the dispatcher’s token file.</label>
      <input id="token" name="token" type="password" autocomplete="off" required pattern="\s*[!-~]+\s*" />
      <button type="submit">Show the status</button>
      {wasWrong && <p role="alert">That token is wrong.</p>}
    </form>
  );
}

function FirstSteps({ address, workers, jobs }: ServiceView): JSX.Element | null {
  const hasWorkers = workers.some(({ state }) => state === 'serving');
  if (hasWorkers && jobs.length > 0) return null;
  return (
    <section class="card first-steps">
      {!hasWorkers && (
        <>
          <h2>Start a worker</h2>
          <p>Workers run the pipelines. Start one on each machine that has cores to spare:</p>
          <pre tabIndex={0}>tensorfeed worker --dispatcher {address}</pre>
        </>
      )}
      {jobs.length === 0 && (
        <>
          <h2>Read a dataset</h2>
          <p>A job shows here as soon as a trainer reads from this service:</p>
          <pre
            tabIndex={0}
          >{`dataset.distribute({ service: '${address}' })  // TypeScript\ndataset.distribute(service="${address}")  # Python`}</pre>
        </>
      )}
    </section>
  );
}

function Service(view: ServiceView): JSX.Element {
  const { verdict, jobs, moreJobs, workers } = view;
  return (
    <>
      <p class="headline">{printable(verdict)}</p>
      <FirstSteps {...view} />
      {jobs.map((job, at) => (
        <Job key={job.key} job={job} startsOpen={at < OPEN_JOBS} />
      ))}
      {moreJobs > 0 && (
        <p class="muted">{counted(moreJobs, 'more job')} with less waiting. tensorfeed status --json lists all.</p>
      )}
      {workers.length > 0 && <Workers workers={workers} />}
    </>
  );
}

function Absence({ at }: Status & { kind: 'away' }): JSX.Element {
  const figures = at === undefined ? '' : ` The figures below are from ${new Date(at).toLocaleTimeString()}.`;
  return (
    <p class="card absence" role="alert">
      The dispatcher does not answer.{figures} This page keeps trying.
    </p>
  );
}

function Page(): JSX.Element {
  const [status, unlock] = useStatus();
  const view = 'view' in status ? status.view : undefined;
  return (
    <>
      <header class="top">
        <h1>tensorfeed</h1>
        {view && <span class="muted">{`${view.address} · up ${duration(view.uptimeMs)}`}</span>}
        {status.kind === 'live' && <span class="badge good">Live</span>}
        {status.kind === 'away' && <span class="badge bad">Away</span>}
      </header>
      {status.kind === 'away' && <Absence {...status} />}
      <main class={status.kind}>
        {status.kind === 'locked' && <Lock wasWrong={status.wasWrong} unlock={unlock} />}
        {view && <Service {...view} />}
      </main>
    </>
  );
}

render(<Page />, document.body);
