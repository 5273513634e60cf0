import { printable } from '../../util/text';

/** HTML that `markup` has made. Anything else is text. */
export class Markup {
  constructor(readonly source: string) {}
}

export type Content = Markup | string | number | false | undefined | readonly Content[];

const ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;', "'": '&#39;' };

function sourceOf(content: Content): string {
  if (content instanceof Markup) return content.source;
  if (content === undefined || content === false) return '';
  if (typeof content === 'object') return content.map(sourceOf).join('');
  return String(content)
    .replace(/[^\n\t]+/g, printable)
    .replace(/[&<>"']/g, (mark) => ENTITIES[mark]);
}

/** A tag for templates of HTML, which escapes all that is put into them. */
export function markup(parts: TemplateStringsArray, ...contents: Content[]): Markup {
  return new Markup(parts.map((part, at) => part + sourceOf(contents[at])).join(''));
}
