// Node's module hooks, which run on a thread of their own. They pass a reloaded module's version on to its imports.
import type { InitializeHook, ResolveHook } from 'node:module';

export const VERSION_PARAMETER = 'tensorfeed';

export interface Reload {
  version: string;
  /** The files to load again. */
  urls: string[];
}

const urlsByVersion = new Map<string | null, string[]>();

export const initialize: InitializeHook<Reload> = ({ version, urls }) => void urlsByVersion.set(version, urls);

export const resolve: ResolveHook = async (specifier, context, next) => {
  const resolved = await next(specifier, context);
  const version = new URLSearchParams(context.parentURL?.split('?')[1]).get(VERSION_PARAMETER);
  if (!urlsByVersion.get(version)?.includes(resolved.url)) return resolved;
  return { ...resolved, url: `${resolved.url}?${VERSION_PARAMETER}=${String(version)}` };
};
