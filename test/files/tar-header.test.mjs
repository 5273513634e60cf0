import { Header } from 'tar/header';
import t from 'tap';
import { plainHeaderOf, withPax } from '../../dist/sources/records/tar-header.js';

let seed = 1;
const below = (limit) => (seed = (seed * 48_271) % 2_147_483_647) % limit;
const BYTES = Buffer.from('\0 \n/0178x5\x80\xff', 'latin1');

function withChecksum(block) {
  const sum = block.fill(' ', 148, 156).reduce((total, byte) => total + byte, 0);
  block.write(`${sum.toString(8).padStart(6, '0')}\0`, 148);
}

t.test('a plain header says what node-tar does, whatever has been done to it', (t) => {
  let plain = 0;
  for (let round = 0; round < 20_000; round++) {
    const block = Buffer.alloc(512);
    const path = `${['', 'a/', 'é/'][below(3)]}${'x'.repeat(1 + below(110))}.jpg`;
    new Header({ path, size: below(1e9), type: below(4) ? 'File' : 'ExtendedHeader', mtime: new Date(0) }).encode(
      block,
    );
    if (below(8)) block.fill(0, 476);
    for (let left = below(4); left > 0; left--)
      block[below(2) ? 95 + below(65) : below(512)] = BYTES[below(BYTES.length)];
    if (below(8)) withChecksum(block);
    const own = plainHeaderOf(block);
    if (!own) continue;
    plain++;
    const theirs = new Header(block);
    if (Object.entries(own).some(([key, value]) => theirs[key] !== value)) t.fail(block.toString('hex'));
  }
  t.ok(plain > 4000 && plain < 16_000, `${plain} were plain`);
  t.end();
});

t.test('pax records are passed over only if they are all times', (t) => {
  t.equal(withPax(undefined, '28 mtime=1798749208.5980577\n'), undefined);
  t.match(withPax(undefined, '13 mtime=1.5\n14 path=a.jpg\n'), { path: 'a.jpg' });
  t.match(withPax({ size: 7 }, '13 mtime=1.5\n'), { size: 7 });
  t.end();
});
