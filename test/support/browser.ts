import { chromium, type Browser } from 'playwright-core';
import { ensurePrograms } from '../../infra/toolchain/programs.ts';

/** A browser that makes no requests of its own. */
export async function startBrowser(): Promise<Browser> {
  const { chromium: executablePath } = await ensurePrograms(['chromium']);
  const off = ['gpu', 'quic', 'background-networking', 'component-update', 'sync'];
  return chromium.launch({ executablePath, args: off.map((each) => `--disable-${each}`) });
}
