import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { FeedError } from '../../errors';
import { requestJson, requestRange, requestSize } from './http';
import { type Attempt, StatusError, type Store } from './store';

/** The Hub limits how often a file is asked for, so the signed address that it gives is used again. */
const MAX_ADDRESSES = 4096;
/** All files of one dataset are pinned to one commit, however many patterns name them. */
const COMMIT_MS = 2000;

const HUB_URL = /^(hf:\/\/datasets\/([\w.-]+\/[\w.-]+)(?:@(refs\/convert\/[^/]+|refs\/pr\/\d+|[^/]+))?)(?:\/(.*))?$/s;

interface Place {
  /** The URL up to the path. */
  root: string;
  repository: string;
  revision: string;
  path: string;
}

function placeOf(url: string): Place {
  const match = HUB_URL.exec(url);
  if (!match)
    throw new FeedError(
      'INVALID_ARGUMENT',
      'expected hf://datasets/owner/name/path, with any @revision after the name',
    );
  const [root, repository, revision = 'main', path = ''] = match.slice(1) as [string, string, string?, string?];
  return {
    root,
    repository,
    path,
    revision: revision === '~parquet' ? 'refs/convert/parquet' : decodeURIComponent(revision),
  };
}

const endpoint = (): string => (process.env.HF_ENDPOINT || 'https://huggingface.co').replace(/\/+$/, '');
const encodePath = (path: string): string => path.split('/').map(encodeURIComponent).join('/');

/** From where Hugging Face's own tools keep it. */
async function findToken(): Promise<string> {
  const { HF_TOKEN, HF_TOKEN_PATH, HF_HOME, XDG_CACHE_HOME } = process.env;
  const home = HF_HOME || join(XDG_CACHE_HOME || join(homedir(), '.cache'), 'huggingface');
  return (HF_TOKEN || (await readFile(HF_TOKEN_PATH || join(home, 'token'), 'utf8').catch(() => ''))).trim();
}

/** Datasets on the Hugging Face Hub. An object's version is a commit, so a later one changes nothing that is read. */
export function hubStore(): Store {
  let token: Promise<string> | undefined;
  const commits = new Map<string, Promise<string>>();
  const addresses = new Map<string, string>();

  async function headers(): Promise<Record<string, string>> {
    const secret = await (token ??= findToken());
    return secret === '' ? {} : { authorization: `Bearer ${secret}` };
  }

  function commitOf({ repository, revision }: Place, attempt: Attempt): Promise<string> {
    const address = `${endpoint()}/api/datasets/${repository}/revision/${encodeURIComponent(revision)}?expand=sha`;
    let commit = commits.get(address);
    if (!commit) {
      commit = headers().then(async (sent) => ((await requestJson(address, sent, attempt))[0] as { sha: string }).sha);
      commits.set(address, commit);
      const forget = (): unknown => commits.delete(address);
      commit.then(() => setTimeout(forget, COMMIT_MS), forget);
    }
    return commit;
  }

  const fileAt = ({ repository, path }: Place, commit: string): string =>
    `${endpoint()}/datasets/${repository}/resolve/${encodeURIComponent(commit)}/${encodePath(path)}`;

  return {
    async list(prefix, deep, page, attempt) {
      const place = placeOf(prefix);
      // A later page must be of the same commit.
      const [commit, cursor] = page?.split(' ') ?? [await commitOf(place, attempt), ''];
      const folder = place.path.slice(0, place.path.lastIndexOf('/') + 1).replace(/\/$/, '');
      const tree = `${endpoint()}/api/datasets/${place.repository}/tree/${commit}${folder && `/${encodePath(folder)}`}`;
      try {
        const [body, response] = await requestJson(
          tree + (cursor || `?recursive=${String(deep)}`),
          await headers(),
          attempt,
        );
        const objects = (body as { type: string; path: string; size: number }[])
          .filter(({ type, path }) => type === 'file' && path.startsWith(place.path))
          .map(({ path, size }) => ({ url: `${place.root}/${path}`, bytes: size, version: commit }));
        // Only its query is taken, so the token goes to no other host.
        const link = /<[^>?]*(\?[^> ]*)>;\s*rel="next"/.exec(String(response.headers.link))?.[1];
        return { objects, next: link && `${commit} ${link}` };
      } catch (error) {
        if (error instanceof StatusError && error.status === 404 && page === undefined) return { objects: [] };
        throw error;
      }
    },
    async stat(url, attempt) {
      const place = placeOf(url);
      const version = await commitOf(place, attempt);
      const [bytes] = await requestSize(fileAt(place, version), await headers(), attempt);
      return { url, bytes, version };
    },
    async read(object, start, end, attempt) {
      const file = fileAt(placeOf(object.url), object.version);
      const known = addresses.get(file);
      // It expires, and then the Hub gives another.
      const again = known && (await requestRange(known, {}, [object, start, end], attempt).catch(() => undefined));
      if (again) return again;
      addresses.delete(file);
      const response = await requestRange(file, await headers(), [object, start, end], attempt);
      if (addresses.size >= MAX_ADDRESSES) addresses.clear();
      if (new URL(response.finalUrl).origin !== new URL(file).origin) addresses.set(file, response.finalUrl);
      return response;
    },
    onRefused() {
      token = undefined;
      return "Check the dataset's name. If it is private or gated, set HF_TOKEN, and accept its terms on the Hub";
    },
  };
}
