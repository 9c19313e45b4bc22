import { join } from 'node:path';
import { chromium, type Browser, type BrowserContextOptions, type Locator, type Page } from 'playwright-core';
import { expect, onTestFinished } from 'vitest';
import { ensurePrograms } from '../../infra/toolchain/programs.ts';

/** A browser that makes no requests of its own. */
export async function startBrowser(): Promise<Browser> {
  const { 'chromium-headless-shell': executablePath } = await ensurePrograms(['chromium-headless-shell']);
  const off = ['gpu', 'quic', 'background-networking', 'component-update', 'sync'];
  return chromium.launch({ executablePath, args: off.map((each) => `--disable-${each}`) });
}

/** Opens the console. The test fails if the page throws, breaks its own policy or asks for anything outside `url`. */
export async function openConsole(browser: Browser, url: string, options: BrowserContextOptions = {}): Promise<Page> {
  const page = await browser.newPage({ colorScheme: 'light', ...options });
  page.setDefaultTimeout(60_000);
  const faults: string[] = [];
  page.on('pageerror', ({ message }) => faults.push(message));
  page.on(
    'console',
    (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on('request', (request) => request.url().startsWith(new URL('.', url).href) || faults.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  const response = await page.goto(url);
  expect(response!.headers()['content-security-policy']).toContain("default-src 'none'");
  return page;
}

export const shows = (place: Locator, text: string | RegExp) => place.getByText(text).first().waitFor();

/** With SCREENSHOTS set to a folder, the tests leave pictures there to look at. */
export async function picture(page: Page, name: string, fullPage = false): Promise<void> {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage });
}
