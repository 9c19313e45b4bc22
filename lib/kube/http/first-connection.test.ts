import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';

test('only the first socket changes the flags of V8, which knows them all, and gets them back even after a throw', () => {
  const source = `
    import { cachedDataVersionTag as tag } from 'node:v8';
    import { handOverSocket } from ${JSON.stringify(new URL('./first-connection.ts', import.meta.url).href)};
    const usual = tag();
    const note = () => console.log(tag() === usual);
    try {
      handOverSocket(() => { note(); throw new Error(); });
    } catch {
      note();
    }
    handOverSocket(note);`;
  const options = { input: source, env: {}, encoding: 'utf8' } as const;
  const { stdout, stderr } = spawnSync(process.execPath, ['--input-type=module', '--no-warnings'], options);
  expect([stdout, stderr]).toEqual(['false\ntrue\ntrue\n', '']);
});
