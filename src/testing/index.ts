export { pickUnusedPort } from './ports';
export { TestCluster, type TestClusterOptions } from './test-cluster';
export type { RestartOptions, TestServer } from './test-server';
