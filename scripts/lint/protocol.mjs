// api/ holds an image of proto/, so that a change that would break a released client or server fails the lint.
import { note, run, StepError } from '../lib/run.mjs';

const IMAGE = 'api/protocol.binpb';

export function checkProtocol() {
  try {
    run('buf', ['breaking', '--against', IMAGE]);
  } catch (error) {
    if (!(error instanceof StepError)) throw error;
    throw new StepError(
      `${error.message}. proto/ may gain fields, messages and calls, but must keep those of ${IMAGE}`,
    );
  }
}

/** It checks first, so that renewing cannot hide a break. */
export function renewProtocolImage() {
  checkProtocol();
  run('buf', ['build', '--exclude-source-info', '--output', IMAGE]);
  note(`renewed ${IMAGE}`);
}
