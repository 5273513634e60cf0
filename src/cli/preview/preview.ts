import { mkdirSync, writeFileSync, writeSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import type { Dataset } from '../../dataset/dataset';
import { FeedError, messageOf } from '../../errors';
import { aDataset } from '../../graph/node';
import { keepingAlive } from '../../util/event-loop';
import { notice } from '../../util/notice';
import { datasetOfModule } from '../dataset-module';
import { columnsOf } from './columns';
import { hintsOf } from './hints';
import { pageOf } from './page';
import { readSample, type Sample } from './sample';

export interface PreviewOptions {
  out: string;
  count: number;
  export: string;
  timeoutMs: number;
}

function writePage(path: string, text: string): void {
  try {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text);
  } catch (cause) {
    const message = `Could not write ${path}: ${messageOf(cause)}. Choose another place with --out`;
    throw new FeedError('FAILED_PRECONDITION', message, { cause });
  }
}

/** `classNames` is a module's export, and not yet checked. */
export async function renderPreview(
  dataset: Dataset<unknown>,
  {
    title,
    classNames,
    ...limits
  }: { title: string; classNames?: unknown } & Pick<PreviewOptions, 'count' | 'timeoutMs'>,
): Promise<{ page: string; sample: Sample }> {
  const root = aDataset(dataset, 'the export');
  const hints = await hintsOf(root, classNames);
  const sample = await readSample(root, limits);
  const columns = await keepingAlive(columnsOf(sample, hints));
  const page = pageOf({ title, cardinality: dataset.cardinality(), operators: dataset.explain(), sample, ...columns });
  return { page, sample };
}

/** Writes the page and prints its path. If the pipeline fails on the way, it does so and then throws. */
export async function preview(file: string, { out, export: name, ...limits }: PreviewOptions): Promise<void> {
  const { dataset, classNames } = await datasetOfModule(file, name);
  const title = basename(file) + (name === 'default' ? '' : `: ${name}`);
  const { page, sample } = await renderPreview(dataset, { title, classNames, ...limits });
  writePage(resolve(out), page);
  writeSync(1, `${resolve(out)}\n`);
  sample.warnings.forEach((warning) => notice(warning));
  if (sample.failure) throw sample.failure;
}
