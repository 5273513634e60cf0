import { useEffect, useState } from 'preact/hooks';
import type { ServiceView } from '../src/dispatcher/dashboard/view';

const INTERVAL_MS = 2000;
const TIMEOUT_MS = 6000;
/** A cookie would also go to every other port of the host. */
const TOKEN_KEY = 'tensorfeed.token';

export type Status =
  | { kind: 'loading' }
  | { kind: 'locked'; wasWrong: boolean }
  | { kind: 'live'; view: ServiceView; at: number }
  /** `view` is the last that came, at the time `at`. */
  | { kind: 'away'; view?: ServiceView; at?: number };

async function ask(token: string | null): Promise<Status | undefined> {
  try {
    const headers: HeadersInit = token === null ? {} : { authorization: `Bearer ${token}` };
    const response = await fetch('status.json', { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.status === 401) return { kind: 'locked', wasWrong: token !== null };
    return response.ok ? { kind: 'live', view: (await response.json()) as ServiceView, at: Date.now() } : undefined;
  } catch {
    return undefined;
  }
}

/** Follows the dispatcher, and gives a function that takes the service's token. */
export function useStatus(): [Status, (token: string) => void] {
  const [status, setStatus] = useState<Status>({ kind: 'loading' });
  const [credentials, setCredentials] = useState(() => ({ token: sessionStorage.getItem(TOKEN_KEY) }));
  useEffect(() => {
    let timer: number | undefined;
    let stopped = false;
    const follow = async (): Promise<void> => {
      const next = await ask(credentials.token);
      if (stopped) return;
      setStatus((last) => next ?? ('view' in last ? { ...last, kind: 'away' } : { kind: 'away' }));
      if (next?.kind === 'locked') sessionStorage.removeItem(TOKEN_KEY);
      else timer = setTimeout(() => void follow(), INTERVAL_MS);
    };
    void follow();
    return () => {
      stopped = true;
      clearTimeout(timer);
    };
  }, [credentials]);
  const unlock = (token: string): void => {
    sessionStorage.setItem(TOKEN_KEY, token);
    setCredentials({ token });
  };
  return [status, unlock];
}
