import { chromium, type Browser, type Locator, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { ensurePrograms } from '../../infra/toolchain/programs.ts';
import { startCluster, type Cluster } from '../support/cluster.ts';
import type { Instance } from '../support/evenkeel.ts';
import { applyNote, startNotes } from '../support/notes.ts';
import { waitFor } from '../support/wait.ts';

let cluster: Cluster;
let browser: Browser;
let namespace: string;
let evenkeel: Instance;

beforeAll(async () => {
  const { chromium: executablePath } = await ensurePrograms(['chromium']);
  const args = [
    '--disable-gpu',
    '--disable-quic',
    '--disable-background-networking',
    '--disable-component-update',
    '--disable-sync',
  ];
  [cluster, browser] = await Promise.all([startCluster(), chromium.launch({ executablePath, args })]);
  namespace = await cluster.namespace();
  evenkeel = await startNotes(cluster, namespace);
});
afterAll(async () => {
  await Promise.all([browser?.close(), evenkeel?.stop('SIGKILL')]);
  await cluster?.stop();
});

/** Opens the console. The test fails if the page throws, breaks its own policy or asks another origin for anything. */
async function open(url: string): Promise<Page> {
  const page = await browser.newPage({ colorScheme: 'light' });
  page.setDefaultTimeout(60_000);
  const faults: string[] = [];
  page.on('pageerror', ({ message }) => faults.push(message));
  page.on(
    'console',
    (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on('request', (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  const response = await page.goto(url);
  expect(response!.headers()['content-security-policy']).toContain("default-src 'none'");
  return page;
}

const shows = (place: Locator, text: string | RegExp) => place.getByText(text).first().waitFor();

test('the page follows runs, errors and recovery without a reload', async () => {
  const page = await open(evenkeel.url);
  await shows(page.locator('#health'), 'Healthy');
  await shows(page.getByLabel('Pipeline'), '4/4');
  const chart = (label: string) => page.getByRole('article', { name: 'note' }).getByLabel(label, { exact: true });
  await shows(chart('Runs').locator('strong'), /^0\/s$/);

  await applyNote(cluster, namespace, 'busy', { spec: { again: '50ms' } });
  await applyNote(cluster, namespace, 'broken', { spec: { fail: 'no luck' } });
  await Promise.all([
    shows(chart('Runs').locator('strong'), /^[1-9]/),
    shows(chart('Errors').locator('strong'), /[1-9]/),
    shows(chart('Mean run time').locator('strong'), /\d m?s/),
    shows(page.locator('#health'), '1 key failing'),
  ]);
  expect((await chart('Runs').locator('path.line').boundingBox())!.height).toBeGreaterThan(10);

  await applyNote(cluster, namespace, 'busy');
  await applyNote(cluster, namespace, 'broken');
  await shows(page.locator('#health'), 'Healthy');
});

test('an error with markup stays text, and Run again adds to the timeline', async () => {
  const giveUp = '<img src=x onerror="document.title=1"><script>document.title=2</script><b>bold</b> &amp; "quoted"';
  const key = await applyNote(cluster, namespace, 'marked', { spec: { giveUp } });
  const page = await open(evenkeel.url);
  await shows(page.getByLabel('Failing keys'), giveUp);
  await page.getByRole('link', { name: key }).click();
  const runs = page.getByLabel('Last runs').getByRole('listitem');
  expect(await runs.locator('pre').textContent()).toBe(giveUp);
  expect(await page.locator('#workspace').locator('img, script, b').count()).toBe(0);
  expect(await page.title()).toBe('Evenkeel');

  await page.getByRole('button', { name: 'Run again' }).click();
  await shows(runs.first(), 'a manual trigger');
  expect(await runs.count()).toBe(2);
  await page.reload();
  await shows(runs.first(), 'a manual trigger');
  await page.keyboard.press('Escape');
  await page.locator('#panel').waitFor({ state: 'hidden' });
});

test('a key is found by part of its name, and one that never ran is explained', async () => {
  const needle = await applyNote(cluster, namespace, 'needle');
  await applyNote(cluster, namespace, 'hay');
  const large = await applyNote(cluster, namespace, 'large', { spec: { size: 99 } });
  const page = await open(evenkeel.url);
  const panel = page.locator('#panel');
  await page.getByRole('article', { name: 'note' }).getByRole('link', { name: 'Keys' }).click();
  await shows(panel, `${namespace}/hay`);
  await page.getByLabel('Find a key').fill('eedl');
  await waitFor(async () => (await panel.getByRole('listitem').allTextContents()).join() === needle);

  await page.getByLabel('Find a key').fill(large);
  await page.keyboard.press('Enter');
  await shows(panel, 'object.spec.size < 10');
  expect(await page.getByRole('button', { name: 'Run again' }).isDisabled()).toBe(true);
});

test("the theme follows the system's until it is switched, and is remembered", async () => {
  const page = await open(evenkeel.url);
  const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
  const light = await background();
  await page.emulateMedia({ colorScheme: 'dark' });
  expect(await background()).not.toBe(light);
  await page.getByRole('button', { name: 'Switch theme' }).click();
  await page.reload();
  expect(await background()).toBe(light);
});

test('it asks for the token, and says when the instance has gone', async () => {
  const locked = await startNotes(cluster, await cluster.namespace(), ['--console-token', 'sesame']);
  onTestFinished(async () => void (await locked.stop('SIGKILL')));
  const page = await open(locked.url);
  const enter = async (token: string): Promise<void> => {
    await page.getByLabel('Console token').fill(token);
    await page.getByRole('button', { name: 'Open' }).click();
  };
  await enter('wrong');
  await shows(page.getByRole('alert'), 'not accepted');
  await enter('sesame');
  await shows(page.locator('#health'), 'Healthy');

  await locked.stop('SIGKILL');
  await shows(page.locator('#health'), 'Not connected');
  expect(await page.getByRole('article').count()).toBe(2);
});
