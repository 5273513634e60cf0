import { fileURLToPath } from 'node:url';
import { invalid } from '../errors';

export function pathOfUrl(url: string, subject: string): string {
  try {
    return fileURLToPath(url);
  } catch {
    throw invalid('the URL of a local file, such as file:///data/a,', subject, url);
  }
}
