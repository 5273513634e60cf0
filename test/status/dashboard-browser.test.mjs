// The status page in Chromium, against real servers. TENSORFEED_SCREENSHOTS names a folder for pictures of it.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { chromium } from 'playwright-core';
import t from 'tap';
import { Dataset, DispatchServer } from 'tensorfeed';
import { pickUnusedPort } from 'tensorfeed/testing';
import { openStream } from '../../dist/rpc/calls.js';
import { nativeEnvironment } from '../../dist/rpc/native-network.js';
import { dispatcherMethods } from '../../dist/rpc/protocol.js';
import { fileWith, started, TOKEN } from '../security/helpers.mjs';
import { range, startCluster } from '../support/service.mjs';

const executablePath = process.env.PATH.split(':')
  .map((folder) => path.join(folder, 'chromium'))
  .find(existsSync);
if (!executablePath && !process.env.CI) t.plan(0, 'needs chromium, which `npm run test:long` installs');
else await lookAtPages();

async function lookAtPages() {
  const args = ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'];
  const browser = await chromium.launch({ executablePath, args });
  t.teardown(() => browser.close());
  for (const [name, look] of Object.entries({
    'a cluster at work, which loses a worker and its dispatcher': watchCluster,
    'a token is asked for, and kept for the tab': giveToken,
    'a thousand workers': findWorkers,
  })) {
    await t.test(name, async (t) => {
      const [dashboardPort, page] = [
        await pickUnusedPort(),
        await browser.newPage({ viewport: { width: 1180, height: 800 } }),
      ];
      const [url, faults] = [`http://127.0.0.1:${dashboardPort}/`, []];
      page.setDefaultTimeout(60_000);
      page.on('request', (request) => request.url().startsWith(url) || faults.push(request.url()));
      page.on('pageerror', (error) => faults.push(error.message));
      page.on('console', (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
      await look(t, { page, url, dashboardPort });
      await page.close();
      t.strictSame(faults, [], 'no error, and no request to anywhere else');
    });
  }
}

async function picture(page, name) {
  const folder = process.env.TENSORFEED_SCREENSHOTS;
  if (folder) await page.screenshot({ path: path.join(folder, `${name}.png`), fullPage: true });
}

function shows(page, text) {
  return page.getByText(text).first().waitFor();
}

async function watchCluster(t, { page, url, dashboardPort }) {
  const cluster = await startCluster(t, { workers: 0, dispatcher: { dashboardPort } });
  await page.goto(url);
  await shows(page, `tensorfeed worker --dispatcher ${cluster.target}`);
  await picture(page, 'empty');
  await Promise.all([cluster.addWorker(), cluster.addWorker()]);

  const MARKUP = '<img src=x onerror=alert(1)>';
  const lines = range(20_000).map((id) => JSON.stringify({ id }));
  const slowly = async ({ id }) => {
    await new Promise((resolve) => globalThis.setTimeout(resolve, 20));
    if (id === 5) throw new Error(MARKUP);
    return id;
  };
  const file = fileWith(lines.join('\n'), 'rows.jsonl');
  const options = { service: cluster.target, jobName: `train ${MARKUP}`, onNotice() {} };
  const iterator = Dataset.jsonLines(file).map(slowly).ignoreErrors().batch(4).distribute(options).iterator();
  const training = (async () => {
    while (!(await iterator.next()).done) await setTimeout(5);
  })().catch(() => undefined);

  await shows(page, 'Waits for workers');
  t.equal(await page.locator('.job h2').textContent(), `train ${MARKUP}`);
  await page.locator('.busiest', { hasText: 'map' }).waitFor();
  t.match(await page.locator('.notices .ignored').textContent(), /byte \d+ of \S+rows\.jsonl.*<img src=x/s);
  t.equal(await page.locator('img').count(), 0, 'names and errors are text');
  await page.getByRole('img', { name: /Elements a second in the last minutes: from \S+ to [1-9]/ }).waitFor();
  await page.locator('.figures dd', { hasText: /^\d+ (s|min)$/ }).waitFor();

  const [victim] = cluster.workers;
  await victim.kill();
  await page
    .getByRole('row')
    .filter({ hasText: victim.address })
    .filter({ hasText: /Lost \d+ s ago/ })
    .waitFor();
  await shows(page, /1 connected .* 1 lost/);
  await picture(page, 'light');

  const backdrop = () =>
    page.locator('body').evaluate((body) => body.ownerDocument.defaultView.getComputedStyle(body).backgroundColor);
  const light = await backdrop();
  await page.emulateMedia({ colorScheme: 'dark' });
  t.not(await backdrop(), light, 'it follows the dark setting');
  await page.setViewportSize({ width: 360, height: 740 });
  t.equal(await page.locator('html').evaluate((html) => html.scrollWidth), 360, 'it fits a phone');
  await picture(page, 'phone');

  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await page.locator('.details').waitFor({ state: 'detached' });

  await cluster.killDispatcher();
  t.match(await page.getByRole('alert').textContent(), /The dispatcher does not answer/);
  await picture(page, 'away');
  await cluster.restartDispatcher();
  await page.getByRole('alert').waitFor({ state: 'detached' });
  await iterator.return();
  await training;
}

async function giveToken(t, { page, url, dashboardPort }) {
  await started(t, DispatchServer.start({ dashboardPort, token: TOKEN }));
  await page.goto(url);
  const enter = async (token) => {
    await page.getByLabel('asks for its token').fill(token);
    await page.keyboard.press('Enter');
  };
  await enter('another');
  t.equal(await page.getByRole('alert').textContent(), 'That token is wrong.');
  await picture(page, 'token');
  await enter(TOKEN);
  await shows(page, 'The service has no workers');
  await page.reload();
  await shows(page, 'The service has no workers');
  t.equal(page.url(), url, 'the token is not in the address');
}

/** Two cores cannot run so many, so these only join and report. */
async function findWorkers(t, { page, url, dashboardPort }) {
  const { address } = await started(t, DispatchServer.start({ dashboardPort }));
  const { network } = nativeEnvironment();
  for (const at of range(1000)) {
    const stream = openStream(network, address, dispatcherMethods.joinPool);
    t.teardown(() => stream.close());
    const load = { busyThreads: (at % 997) / 250, memoryBytes: 4e8, elementsPerSecond: at, bytesPerSecond: 1e5 * at };
    stream.send({ id: `id-${at}`, address: `127.0.0.1:${10_000 + at}`, threads: 4, load });
  }
  await page.goto(url);
  await shows(page, '1 to 20 of 1000');
  const addresses = page.locator('.workers tbody td:first-child');
  t.equal(await addresses.count(), 20, 'one page of them is drawn');
  await page.getByRole('button', { name: 'Load' }).press('Enter');
  t.equal(await addresses.first().textContent(), '127.0.0.1:10996', 'the busiest comes first');
  await picture(page, 'thousand');
  await page.getByLabel('Find workers').fill(':1077');
  t.equal(await addresses.count(), 10);
}
