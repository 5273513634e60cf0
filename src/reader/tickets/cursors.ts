import type { Blocks } from '../../engine/blocks/block';
import type { RemoteCursor } from '../splits/remote-cursor';
import type { SplitFeed } from '../splits/split-feed';
import type { TicketOffice } from './ticket-office';

/** The next ticket's cursor. After the last, it throws what ended the planning, if anything did. */
export async function nextCursor(feed: SplitFeed, office: TicketOffice): Promise<RemoteCursor | undefined> {
  for (;;) {
    const cursor = feed.next(true);
    if (cursor) return cursor;
    if (cursor === null) break;
    await feed.wait();
  }
  if (office.planned.failure) throw office.planned.failure.error;
  return undefined;
}

export async function* blocksOf(cursor: RemoteCursor, feed: SplitFeed): Blocks {
  try {
    for (let block = cursor.take(Infinity); block !== null; block = cursor.take(Infinity)) {
      if (block) yield block;
      else await feed.wait();
    }
  } finally {
    cursor.close();
  }
}
