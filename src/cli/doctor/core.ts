import { totalmem } from 'node:os';
import { HOW_TO_BUILD, locateAddon, NO_ADDON } from '../../native/location';
import { usableCores } from '../../util/system/cpu-quota';
import { ownManifest, PACKAGE_ROOT } from '../manifest';
import { type Finding, probe } from './finding';

function nodeFinding(): Finding {
  const least = ownManifest().engines.node.replace('>=', '');
  const detail = `${process.versions.node} on ${process.platform}-${process.arch}`;
  return process.versions.node.localeCompare(least, 'en', { numeric: true }) >= 0
    ? { subject: 'Node', verdict: 'ok', detail }
    : { subject: 'Node', verdict: 'broken', detail, fix: `Install Node ${least} or later` };
}

function machineFinding(): Finding {
  const gibibytes = Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2 ** 30;
  return {
    subject: 'Machine',
    verdict: 'ok',
    detail: `usable cores: ${usableCores()}, memory: ${gibibytes.toFixed(1)} GiB`,
  };
}

async function addonFinding(): Promise<Finding> {
  const subject = 'Native core';
  const addon = locateAddon();
  if (!addon) return { subject, verdict: 'broken', detail: NO_ADDON, fix: HOW_TO_BUILD };
  const report = await probe('load', addon.path);
  return 'result' in report
    ? { subject, verdict: 'ok', detail: addon.origin }
    : {
        subject,
        verdict: 'broken',
        detail: `${addon.origin}, and does not load: ${report.failure}`,
        fix: HOW_TO_BUILD,
      };
}

async function serviceFinding(): Promise<Finding> {
  const report = await probe('service');
  if ('result' in report) return { subject: 'Service', verdict: 'ok', detail: report.result };
  const fix = 'Check that this user may start processes and listen on 127.0.0.1';
  return { subject: 'Service', verdict: 'broken', detail: report.failure, fix };
}

/** What every use of tensorfeed needs. */
export async function coreFindings(): Promise<Finding[]> {
  const addon = await addonFinding();
  return [
    { subject: 'tensorfeed', verdict: 'ok', detail: `${ownManifest().version} in ${PACKAGE_ROOT}` },
    nodeFinding(),
    machineFinding(),
    addon,
    ...(addon.verdict === 'ok' ? [await serviceFinding()] : []),
  ];
}
