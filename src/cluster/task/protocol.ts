import type { Element } from '../../element/types';
import type { Needs, PortableFunction } from '../../graph/function-types';
import { Task } from '../../rpc/generated/tensorfeed/v1/cluster_pb';
import { type Device, DEVICES } from '../../tfjs/device';
import { aBoolean, oneOf } from '../../util/checks';
import type { ErrorData } from '../../util/error-data';

export const taskMethods = Task.method;
export const TASK_SERVICE = Task.typeName;

export interface RunSettings {
  /** Where functions run. Default: 'auto', a GPU if the task has one. */
  device: Device;
  /** Whether work that is meant for an absent GPU runs on the CPU. Default: true. */
  allowSoftPlacement: boolean;
  /** False runs `tf.fused` operators, which layers use too, as their separate steps. Default: true. */
  fuseOperators: boolean;
}

export const SETTINGS_CHECKS = {
  device: oneOf(DEVICES),
  allowSoftPlacement: aBoolean,
  fuseOperators: aBoolean,
};

/** What RunFunction takes after the settings. */
export interface RunRequest {
  fn: PortableFunction;
  needs?: Needs;
  inputs: Element[];
}

export type RunReply = { value: Element } | { error: ErrorData };
