// The core's zstd, against another build of it through another binding.
import t from 'tap';
import { ndarray } from 'tensorfeed';
import { compress, decompress } from 'zstd-napi';
import { native } from '../../dist/native/addon.js';

const PREFIX_BYTES = 18;
const ZSTD = 2;
const content = Uint8Array.from({ length: 5 << 19 }, (_, at) => (at * at) % 251);

/** The chunks of a frame, as docs/internals/formats.md lays them out. */
function* chunksOf(frame) {
  const bytes = Buffer.from(frame);
  for (let at = 0; at < bytes.length;) {
    const end = at + 4 + [1, 2, 3].reduceRight((length, byte) => 128 * length + (bytes[at + byte] & 0x7f), 0);
    yield { codec: bytes[at + 5], size: bytes.readUInt32LE(at + 6), stored: bytes.subarray(at + PREFIX_BYTES, end) };
    at = end;
  }
}

t.test("a frame's compressed chunks are standard zstd", async (t) => {
  const [plain, packed] = ['none', 'zstd'].map((codec) => [...chunksOf(native.encodeFrame(ndarray(content), codec))]);
  t.ok(packed.filter(({ codec }) => codec === ZSTD).length >= 2);
  const unpacked = packed.map(({ codec, stored }) => (codec === ZSTD ? decompress(stored) : stored));
  t.strictSame(
    unpacked.map(({ length }) => length),
    packed.map(({ size }) => size),
  );
  t.ok(Buffer.concat(unpacked).equals(Buffer.concat(plain.map(({ stored }) => stored))));
});

t.test("a work directory's records are standard zstd, both ways", async (t) => {
  t.ok(decompress(native.packZstd(content)).equals(content));
  t.ok(native.unpackZstd(compress(content, { checksumFlag: true })).equals(content));
});
