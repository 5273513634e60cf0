/** Whether a path names an object in a store, and not a local file. */
export const isUrl = (path: string): boolean => /^(s3|gs|hf|https?):\/\//.test(path);

export const isWebUrl = (path: string): boolean => /^https?:\/\//.test(path);

/** A web URL's query is no part of its name. */
export const withoutQuery = (path: string): string => (isWebUrl(path) ? path.replace(/[?#].*/s, '') : path);

function decoded(text: string): string {
  return text.replace(/%[0-7][0-9a-f]/gi, (code) => decodeURIComponent(code));
}

/** A URL in the form in which prefixes are compared. Undefined if a server could take it to lead elsewhere. */
function comparable(url: string): string | undefined {
  const web = isWebUrl(url) && URL.canParse(url) ? new URL(url) : undefined;
  if (isWebUrl(url) && !web) return undefined;
  const plain = web ? web.origin + web.pathname : url;
  return /[/\\]\.\.([/\\;]|$)/.test(decoded(plain)) ? undefined : plain.replace(/\/?$/, '/');
}

/** Whether `url` is `prefix` or lies under it. A repository of the Hub stands for all its revisions. */
export function isUnder(url: string, prefix: string): boolean {
  const [inner, outer] = [comparable(url), comparable(prefix)];
  if (inner === undefined || outer === undefined) return false;
  return inner.startsWith(outer) || inner.replace(/^(hf:\/\/datasets\/[^/]+\/[^/@]+)@[^/]+/, '$1').startsWith(outer);
}
