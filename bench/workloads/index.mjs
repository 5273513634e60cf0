// A workload is an object:
//   name, title  The title may be a function of the options.
//   cases        By label: `(trial, options)` measures once, and gives a number for each column. See lib/trial.mjs.
//   columns      Their headings, by key.
//   peer         Optional: a request for tensorflow/driver.py, which adds the case 'TensorFlow'.
//   usesPython   Optional: it has no peer, and needs the Python all the same.
//   targets      Each has `what`, `value({ median, worst })`, and optionally `unit` and `atLeast` or `atMost`.
//   runs, once   Optional: fewer runs by default, or only ever one.
//   install      Optional: fetches its programs, before the benchmark leaves the network.
//   prepare      Optional: makes its input files, once, before any case runs.
//   skip         Optional: gives the reason why it cannot run with these options.
import { backpressure } from './backpressure.mjs';
import { compression } from './compression.mjs';
import { DATALOADER_WORKLOADS } from './dataloader.mjs';
import { FILE_WORKLOADS } from './files.mjs';
import { fit } from './fit.mjs';
import { growth } from './growth.mjs';
import { idle } from './idle.mjs';
import { INTEROP_WORKLOADS } from './interop.mjs';
import { KERNEL_WORKLOADS } from './kernels.mjs';
import { conditions, huge, large, sizes } from './large-elements.mjs';
import { epoch, newWorker } from './latency.mjs';
import { limits } from './limits.mjs';
import { modes } from './modes.mjs';
import { network } from './network.mjs';
import { OFFLOAD_WORKLOADS } from './offload.mjs';
import { PYTHON_WORKLOADS } from './python.mjs';
import { RECIPE_WORKLOADS } from './recipes.mjs';
import { dispatcherDown, recovery } from './recovery.mjs';
import { references } from './references.mjs';
import { register } from './register.mjs';
import { resume } from './resume.mjs';
import { scaleOut } from './scale-out.mjs';
import { scaling } from './scaling.mjs';
import { SHUFFLE_WORKLOADS } from './shuffling.mjs';
import { batches, records, scalars } from './small-elements.mjs';
import { STORE_WORKLOADS } from './stores.mjs';
import { tensors } from './tensors.mjs';

export const WORKLOADS = [
  scalars,
  records,
  batches,
  large,
  huge,
  sizes,
  conditions,
  network,
  ...DATALOADER_WORKLOADS,
  ...KERNEL_WORKLOADS,
  ...RECIPE_WORKLOADS,
  register,
  modes,
  fit,
  tensors,
  ...FILE_WORKLOADS,
  ...OFFLOAD_WORKLOADS,
  ...STORE_WORKLOADS,
  ...SHUFFLE_WORKLOADS,
  references,
  ...PYTHON_WORKLOADS,
  ...INTEROP_WORKLOADS,
  limits,
  epoch,
  newWorker,
  scaling,
  scaleOut,
  growth,
  idle,
  backpressure,
  recovery,
  dispatcherDown,
  resume,
  compression,
];
