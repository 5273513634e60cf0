// Renews the image of proto/ in api/, so that the lint guards what has been added too.
import { main } from './lib/run.mjs';
import { renewProtocolImage } from './lint/protocol.mjs';

await main(renewProtocolImage);
