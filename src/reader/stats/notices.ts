import { withoutSecrets } from '../../errors';
import type { GraphNode } from '../../graph/node';
import { shortened } from '../../util/text';

export const MOST_NOTICES = 10;
export const MAX_NOTICE_LENGTH = 600;

export interface Notice {
  /** Rises in a thread, so that the dispatcher can tell those that it has had. */
  number: number;
  text: string;
  ignoredError: boolean;
}

let lastNumber = 0;
const logs = new WeakMap<GraphNode, NoticeLog>();

/** The latest that a trainer has been told, or has ignored. It outlasts an epoch, which may end before its next report. */
export class NoticeLog {
  readonly #notices: Notice[] = [];

  static of(root: GraphNode): NoticeLog {
    const log = logs.get(root) ?? new NoticeLog();
    logs.set(root, log);
    return log;
  }

  add(text: string, ignoredError = false): void {
    // Each kind has its own room, so that many errors do not hide a lost worker.
    const alike = this.#notices.filter((notice) => notice.ignoredError === ignoredError);
    if (alike.length >= MOST_NOTICES / 2) this.#notices.splice(this.#notices.indexOf(alike[0]), 1);
    this.#notices.push({ number: ++lastNumber, text, ignoredError });
  }

  latest(): Notice[] {
    return this.#notices.map((notice) => ({
      ...notice,
      text: shortened(withoutSecrets(notice.text), MAX_NOTICE_LENGTH),
    }));
  }
}
