// A web server, and stand-ins for the Hugging Face Hub and Google Cloud Storage, made from their documents.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { onThread, serveCalls } from '../support/on-thread.mjs';

export const HUB_TOKEN = 'hf_made_up';
const GOOGLE_TOKEN = 'ya29.made-up';
const PAGE = { hub: 50, google: 1000 };

/** It has the origins `web`, `elsewhere`, `hub` and `google`. `put` takes the URLs that tensorfeed reads. */
export const startFakes = () => onThread(import.meta.url);

function sendBytes(request, response, bytes, headers = {}) {
  const [, first, last] = /^bytes=(\d+)-(\d+)$/.exec(request.headers.range ?? '') ?? [];
  if (first === undefined) return response.writeHead(200, { ...headers, 'content-length': bytes.length }).end(bytes);
  if (first >= bytes.length)
    return response.writeHead(416, { ...headers, 'content-range': `bytes */${bytes.length}` }).end();
  const part = bytes.subarray(Number(first), Number(last) + 1);
  const range = `bytes ${first}-${Number(first) + part.length - 1}/${bytes.length}`;
  return response.writeHead(206, { ...headers, 'content-range': range, 'content-length': part.length }).end(part);
}

const refuse = (response, status) => response.writeHead(status).end();
const redirect = (response, location) => response.writeHead(302, { location }).end();

await serveCalls(import.meta.url, async () => {
  const [objects, log, origins] = [new Map(), [], {}];
  /** Each commit is the whole of `objects` as it was. */
  const commits = [];
  let [generation, signature, names] = [0, 0];
  const sortedNames = () => (names ??= [...objects.keys()].sort());
  const store = (url, content) => {
    objects.set(url, { bytes: Buffer.from(content), generation: ++generation });
    names = undefined;
  };

  function web(request, response, url) {
    const [, how, rest] = /^\/(signed|no-ranges|away|loop)?(.*)$/.exec(url.pathname);
    if (how === 'signed' && url.searchParams.get('signature') !== 'SECRET') return refuse(response, 403);
    if (how === 'away') return redirect(response, origins.elsewhere + rest);
    if (how === 'loop') return redirect(response, request.url);
    if (how === 'no-ranges') delete request.headers.range;
    const object = objects.get(`${origins.web}${how ? rest : url.pathname}`);
    return object
      ? sendBytes(request, response, object.bytes, { etag: `W/"${object.generation}"` })
      : refuse(response, 404);
  }

  function elsewhere(request, response, url) {
    if (url.pathname !== '/cdn') return web(request, response, url);
    if (url.searchParams.get('signature') !== String(signature)) return refuse(response, 403);
    return sendBytes(
      request,
      response,
      commits[url.searchParams.get('commit')].get(url.searchParams.get('name')).bytes,
    );
  }

  function hub(request, response, url) {
    const [, repository, action, revision, encoded = ''] =
      /^(?:\/api)?\/datasets\/([^/]+\/[^/]+)\/(\w+)\/([^/]+)\/?(.*)$/.exec(url.pathname);
    if (repository.endsWith('/private') && request.headers.authorization !== `Bearer ${HUB_TOKEN}`)
      return refuse(response, 401);
    const commit =
      { main: commits.length - 1, 'refs%2Fconvert%2Fparquet': 0 }[revision] ?? Number(/^sha(\d+)$/.exec(revision)?.[1]);
    if (!commits[commit]) return refuse(response, 404);
    if (action === 'revision') return response.end(JSON.stringify({ sha: `sha${commit}` }));
    const [root, path] = [`hf://datasets/${repository}/`, decodeURIComponent(encoded)];
    if (action === 'resolve') {
      if (!commits[commit].has(root + path)) return refuse(response, 404);
      return redirect(
        response,
        `${origins.elsewhere}/cdn?${new URLSearchParams({ name: root + path, commit, signature })}`,
      );
    }
    const [folder, entries] = [path && `${path}/`, new Map()];
    for (const [name, { bytes }] of commits[commit]) {
      if (!name.startsWith(root + folder)) continue;
      const [first, ...more] = name.slice((root + folder).length).split('/');
      if (more.length > 0) entries.set(first, { type: 'directory', path: folder + first, size: 0 });
      if (more.length === 0 || url.searchParams.get('recursive') === 'true')
        entries.set(name, { type: 'file', path: name.slice(root.length), size: bytes.length });
    }
    if (entries.size === 0) return refuse(response, 404);
    const from = Number(url.searchParams.get('cursor'));
    url.searchParams.set('cursor', from + PAGE.hub);
    if (from + PAGE.hub < entries.size) response.setHeader('link', `<${url}>; rel="next"`);
    return response.end(JSON.stringify([...entries.values()].slice(from, from + PAGE.hub)));
  }

  async function google(request, response, { pathname, searchParams: query }) {
    if (pathname.startsWith('/computeMetadata/')) {
      const token = { access_token: GOOGLE_TOKEN, expires_in: 3600, token_type: 'Bearer' };
      return response
        .writeHead(200, { 'metadata-flavor': 'Google', 'content-type': 'application/json' })
        .end(JSON.stringify(token));
    }
    const [, bucket, key] = /\/storage\/v1\/b\/([^/]+)\/o(?:\/([^/]+))?$/.exec(pathname);
    if (bucket === 'closed' || request.headers.authorization !== `Bearer ${GOOGLE_TOKEN}`) return refuse(response, 403);
    const root = `gs://${bucket}/`;
    const metadataOf = (name) => ({
      name: name.slice(root.length),
      size: String(objects.get(name).bytes.length),
      generation: String(objects.get(name).generation),
    });
    if (request.method === 'GET' && key === undefined) {
      const [prefix, from] = [root + query.get('prefix'), Number(query.get('pageToken'))];
      const found = sortedNames().filter(
        (name) => name.startsWith(prefix) && !(query.has('delimiter') && name.includes('/', prefix.length)),
      );
      const items = found.slice(from, from + PAGE.google).map(metadataOf);
      return response.end(
        JSON.stringify({
          items: items.length > 0 ? items : undefined,
          nextPageToken: from + PAGE.google < found.length ? String(from + PAGE.google) : undefined,
        }),
      );
    }
    const [name, body] = [
      root + (key === undefined ? query.get('name') : decodeURIComponent(key)),
      Buffer.concat(await request.toArray()),
    ];
    if (request.method !== 'POST' && !objects.has(name)) return refuse(response, 404);
    if (query.has('ifGenerationMatch') && query.get('ifGenerationMatch') !== String(objects.get(name)?.generation ?? 0))
      return refuse(response, 412);
    if (request.method === 'POST') store(name, body);
    if (request.method === 'DELETE') {
      objects.delete(name);
      names = undefined;
      return refuse(response, 204);
    }
    return query.get('alt') === 'media'
      ? sendBytes(request, response, objects.get(name).bytes)
      : response.end(JSON.stringify(metadataOf(name)));
  }

  for (const [name, answer] of Object.entries({ web, elsewhere, hub, google })) {
    const server = createServer((request, response) => {
      log.push({ origin: name, url: request.url, authorization: request.headers.authorization });
      answer(request, response, new URL(origins[name] + request.url));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    origins[name] = `http://127.0.0.1:${server.address().port}`;
  }
  return {
    ...origins,
    put(contentsByUrl) {
      for (const [url, content] of Object.entries(contentsByUrl)) store(url, content);
      if (Object.keys(contentsByUrl).some((url) => url.startsWith('hf:'))) commits.push(new Map(objects));
    },
    expireSignatures: () => void signature++,
    take: () => log.splice(0),
  };
});
