import { FeedError } from '../../errors';
import { type Route, streamRoute } from '../../rpc/calls';
import type { NativeCall } from '../../rpc/native-network';
import type { Call } from '../../rpc/network';
import { checkOptions } from '../../util/checks';
import { checkCode } from '../../util/confinement';
import { Scope } from '../../util/signals';
import type { Restrictions } from '../../worker/options';
import { type Device, localDevices } from './devices';
import { type RunSettings, SETTINGS_CHECKS, taskMethods } from './protocol';
import type { SessionThreads } from './session-threads';

/** Answers the Task service. */
export function taskRoutes(
  task: string,
  gpuMemoryFraction: number | undefined,
  threads: SessionThreads,
  { allowCode, maxElementBytes }: Restrictions,
): Route[] {
  const advice = "Raise the task's maxElementBytes (--max-element-bytes), or send smaller inputs";
  const ceiling = maxElementBytes === undefined ? undefined : { bytes: maxElementBytes, advice };
  let devices: Device[] | undefined;
  const list = async (): Promise<Device[]> => (devices ??= await localDevices(task, gpuMemoryFraction));

  const place = async ({ device, allowSoftPlacement }: RunSettings): Promise<RunSettings['device']> => {
    const hasGpu = device !== 'cpu' && (await list()).some(({ deviceType }) => deviceType === 'GPU');
    // A GPU that is listed may still be of no use to tfjs, which 'auto' allows for.
    if (device !== 'gpu' || allowSoftPlacement) return hasGpu ? 'auto' : 'cpu';
    if (hasGpu) return 'gpu';
    throw new FeedError(
      'FAILED_PRECONDITION',
      `The session asks for a GPU, and ${task} has none. Use another task, or leave allowSoftPlacement on`,
    );
  };

  return [
    streamRoute(taskMethods.listDevices, async (stream) => {
      await stream.expect();
      stream.send({ devices: await list() });
    }),
    streamRoute(
      taskMethods.runFunction,
      async (stream) => {
        // No function can pass, so none is read. At other levels, its thread judges it.
        if (allowCode === 'none') checkCode('inline', allowCode);
        const required = ['device', 'allowSoftPlacement', 'fuseOperators'] as const;
        const settings = checkOptions(await stream.expect(), 'the session', SETTINGS_CHECKS, required);
        const device = await place(settings);
        stream.send({ started: true });
        const wanted = new Scope();
        stream.call.watch('done', () => wanted.close());
        const { id: callId } = stream.call as Call & Pick<NativeCall, 'id'>;
        await threads.run({ ...settings, device, callId, task }, wanted.signal);
      },
      ceiling,
    ),
  ];
}
