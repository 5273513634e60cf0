import { type Command, Option } from 'commander';
import { aKey, aTls, someCertificates } from '../rpc/security/certificates';
import { type CredentialOptions, readToken } from '../rpc/security/credentials';
import { CODE_LEVELS } from '../util/confinement';
import { number } from './flags';

/** There is no flag for the token itself, as every user of a machine can read a command line. */
export function addCredentialFlags(command: Command): Command {
  return command
    .option('--token-file <file>', "the service's shared secret (default: the value of TENSORFEED_TOKEN)")
    .option('--tls-cert <file>', "this side's certificate and chain, in PEM")
    .option('--tls-key <file>', "that certificate's private key")
    .option('--tls-ca <file>', "the authorities that servers' certificates must come from (default: the system's)")
    .option('--tls-server-name <name>', "the name to expect in servers' certificates (default: their address)");
}

export function addGateFlags(command: Command): Command {
  return addCredentialFlags(command)
    .option('--tls-client-ca <file>', 'mutual TLS: callers need a certificate from one of these authorities')
    .option('--allow-tensorflow-readers', "let TensorFlow's client, which sends no token, read registered datasets")
    .option('--max-connections <count>', 'how many connections may have calls open (default: 10000)', number);
}

export function addConfinementFlags(command: Command): Command {
  return command
    .addOption(new Option('--allow-code <level>', 'which functions may run (default: inline)').choices(CODE_LEVELS))
    .option(
      '--data-root <folder|url>',
      'refuse files, objects, caches, models and modules outside this folder or URL prefix; repeat it for more',
      (folder, earlier: string[] | undefined) => [...(earlier ?? []), folder],
    )
    .option('--max-element-bytes <bytes>', "the largest element (default: the machine's memory)", number);
}

export function addCeilingFlags(command: Command): Command {
  return command
    .option('--max-graph-bytes <bytes>', "the largest pipeline, with its data (default: the machine's memory)", number)
    .option('--max-graph-depth <count>', 'the longest chain of operators (default: 2000)', number)
    .option('--max-jobs <count>', 'how many jobs may run at once (default: 10000)', number);
}

type CredentialFlag = 'tokenFile' | 'tlsCert' | 'tlsKey' | 'tlsCa' | 'tlsClientCa' | 'tlsServerName';

/** Reads the files that the flags name, and gives the options `token` and `tls` in their place. */
export function withCredentials<T extends object>(flags: T): Omit<T, CredentialFlag> & CredentialOptions {
  const { tokenFile, tlsCert, tlsKey, tlsCa, tlsClientCa, tlsServerName, ...rest } = flags as T &
    Partial<Record<CredentialFlag, string>>;
  const read = (file: string | undefined, flag: string, check = someCertificates): string | undefined =>
    file === undefined ? undefined : check(file, flag);
  const token = read(tokenFile, '--token-file', (file, flag) => readToken(file as string, flag));
  const tls = {
    cert: read(tlsCert, '--tls-cert'),
    key: read(tlsKey, '--tls-key', aKey),
    ca: read(tlsCa, '--tls-ca'),
    clientCa: read(tlsClientCa, '--tls-client-ca'),
    serverName: tlsServerName,
  };
  const hasTls = Object.values(tls).some((value) => value !== undefined);
  return { ...rest, token, tls: hasTls ? aTls(tls, 'the --tls flags') : undefined };
}
