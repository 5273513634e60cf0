export { captureFunction } from './capture';
export type { AnyFunction, CapturedFunction } from './format';
export { provideModule } from './modules';
export { reviveFunction } from './revive';
