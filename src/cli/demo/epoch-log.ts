import { ProgressLine } from '../../util/progress';

export interface EpochLog {
  onEpochBegin(epoch: number): void;
  onBatchEnd(batch: number, logs: { size: number }): void;
  onEpochEnd(epoch: number, logs: { loss?: number }): void;
}

/** Callbacks for `fitDataset`: a line after each epoch, and a progress bar during it. */
export function logEpochs(epochs: number, batches: number): EpochLog {
  let [label, images, start] = ['', 0, 0];
  let progress: ProgressLine | undefined;
  return {
    onEpochBegin(epoch) {
      [label, images, start] = [`Epoch ${epoch + 1}/${epochs}`, 0, performance.now()];
      progress = new ProgressLine(label, 'image');
    },
    onBatchEnd(batch, { size }) {
      images += size;
      progress?.report(images, (batch + 1) / batches);
    },
    onEpochEnd(_epoch, { loss }) {
      progress?.end();
      const pace = `${images} images, ${Math.round((1000 * images) / (performance.now() - start))} a second`;
      console.log(`${label}: ${pace}${loss === undefined ? '' : `, loss ${loss.toFixed(3)}`}`);
    },
  };
}
