import { spawn } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { existsSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { CoreV1Api, KubeConfig, RbacAuthorizationV1Api } from '@kubernetes/client-node';
import { pickUnusedPort } from 'tensorfeed/testing';
import { temporaryFolder, until } from '../../servers/helpers.mjs';

/** Each one's token is its name. The viewer may list the pods of the namespace "team", and nobody may do nothing. */
const USERS = ['admin,admin,1,system:masters', 'viewer,viewer,2', 'nobody,nobody,3'];

/** Starts etcd and kube-apiserver from the folder `programs`, on loopback. No kubelet runs, so pods are only records. */
export async function startKubernetes(t, programs) {
  const folder = temporaryFolder();
  const file = (name, content) => (writeFileSync(path.join(folder, name), content), path.join(folder, name));
  const [port, etcdPort, peerPort] = await Promise.all([0, 1, 2].map(() => pickUnusedPort()));
  const [etcd, peer] = [etcdPort, peerPort].map((one) => `http://127.0.0.1:${one}`);
  const children = [];
  const start = (name, flags) => {
    const log = openSync(file(`${name}.log`, ''), 'a');
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    const child = spawn(path.join(programs, name), args, { stdio: ['ignore', log, log] });
    children.push({ name, child });
    t.teardown(() => void child.kill('SIGKILL'));
    process.on('exit', () => child.kill('SIGKILL'));
  };
  start('etcd', {
    'data-dir': path.join(folder, 'etcd'),
    'listen-client-urls': etcd,
    'advertise-client-urls': etcd,
    'listen-peer-urls': peer,
    'initial-advertise-peer-urls': peer,
    'initial-cluster': `default=${peer}`,
    'heartbeat-interval': 10,
    'election-timeout': 100,
    'unsafe-no-fsync': true,
  });
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const key = file('accounts.key', privateKey.export({ type: 'sec1', format: 'pem' }));
  start('kube-apiserver', {
    'etcd-servers': etcd,
    'bind-address': '127.0.0.1',
    'advertise-address': '127.0.0.1',
    'endpoint-reconciler-type': 'none',
    'secure-port': port,
    'cert-dir': folder,
    'token-auth-file': file('tokens.csv', USERS.join('\n')),
    'authorization-mode': 'RBAC',
    'disable-admission-plugins': 'ServiceAccount',
    'service-cluster-ip-range': '203.0.113.0/24',
    'service-account-issuer': 'https://127.0.0.1',
    'service-account-key-file': key,
    'service-account-signing-key-file': key,
  });

  const [server, caFile] = [`https://127.0.0.1:${port}`, path.join(folder, 'apiserver.crt')];
  const kubeconfigFor = (token) =>
    file(
      `${token}.kubeconfig`,
      JSON.stringify({
        clusters: [{ name: 'test', cluster: { server, 'certificate-authority': caFile } }],
        users: [{ name: 'test', user: { token } }],
        contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
        'current-context': 'test',
      }),
    );
  const config = new KubeConfig();
  config.loadFromFile(kubeconfigFor('admin'));
  const [core, rbac] = [CoreV1Api, RbacAuthorizationV1Api].map((Api) => config.makeApiClient(Api));
  const works = (request) => request.then(() => true).catch(() => false);
  await until('kube-apiserver serves', () => {
    const dead = children.find(({ child }) => child.exitCode !== null)?.name;
    if (dead) throw new Error(`${dead} ended: ${readFileSync(path.join(folder, `${dead}.log`), 'utf8').slice(-2000)}`);
    return existsSync(caFile) && works(core.readNamespace({ name: 'default' }));
  });

  const [namespace, metadata] = ['team', { name: 'list-pods' }];
  await core.createNamespace({ body: { metadata: { name: namespace } } });
  await rbac.createNamespacedRole({
    namespace,
    body: { metadata, rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['list'] }] },
  });
  const binding = { metadata, roleRef: { kind: 'Role', ...metadata }, subjects: [{ kind: 'User', name: 'viewer' }] };
  await rbac.createNamespacedRoleBinding({ namespace, body: binding });

  const setStatus = async (name, status, namespace = 'default') => {
    const body = { ...(await core.readNamespacedPod({ name, namespace })), status };
    await core.replaceNamespacedPodStatus({ name, namespace, body });
  };
  return {
    core,
    port,
    server,
    caFile,
    kubeconfigFor,
    setStatus,
    /** Runs these controllers of kube-controller-manager, which then listens on no port. */
    startControllers: (controllers, flags) =>
      start('kube-controller-manager', {
        kubeconfig: kubeconfigFor('admin'),
        controllers,
        'leader-elect': false,
        'secure-port': 0,
        ...flags,
      }),
    async addPod(name, labels, status, namespace = 'default') {
      const body = { metadata: { name, labels }, spec: { containers: [{ name: 'main', image: 'none' }] } };
      await core.createNamespacedPod({ namespace, body });
      if (status) await setStatus(name, { phase: 'Running', ...status }, namespace);
    },
  };
}
