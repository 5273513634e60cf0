import t from 'tap';
import { needsS3, S3_ENV, startS3 } from '../support/s3.mjs';
import { runExample } from './run-example.mjs';

t.test('four trainers and then two see every token from S3 once', needsS3, async (t) => {
  const s3 = await startS3();
  t.teardown(() => s3.stop());
  Object.assign(process.env, S3_ENV, { AWS_ENDPOINT_URL: s3.endpoint });
  const { status, stdout, stderr } = runExample('language-model.mjs', 's3://data/text');
  t.equal(status, 0, 'it succeeds', { stderr });
  t.match(
    stdout,
    /^4 trainers took 20 steps.*\n2 trainers took [1-9]\d+ steps.*\nTogether they saw (\d{6}) of the \1 tokens/,
  );
});
