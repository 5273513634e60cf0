// The main file of the thread that holds a worker's GPU. Its one message to the server says why the device was lost.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { messageOf } from '../errors';
import { DeviceServer } from '../tfjs/webgpu/device-server';
import type { GpuLink, GpuSetup } from '../tfjs/webgpu/messages';
import { SharedDevice } from '../tfjs/webgpu/shared-device';

const port = parentPort as MessagePort;

function serve(device: SharedDevice): void {
  const server = new DeviceServer(device);
  void device.lost.then((reason) => port.postMessage(reason));
  port.on('message', (message: GpuLink | 'stop') => {
    if (message === 'stop') void server.stop().then(() => process.exit());
    else server.serve(message);
  });
}

SharedDevice.open((workerData as GpuSetup).memoryMb * 2 ** 20).then(serve, (error: unknown) => {
  port.postMessage(`it could not be opened: ${messageOf(error)}`);
  process.exit();
});
