import { expect, onTestFinished, test, vi } from 'vitest';
import { Progress } from './progress.ts';

function written(isTTY: boolean, ms: number): string[] {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const texts: string[] = [];
  const progress = new Progress({ isTTY, write: (text: string) => texts.push(text) } as unknown as NodeJS.WriteStream);
  progress.set('Planned 1 of 2 keys');
  vi.advanceTimersByTime(ms);
  progress.stop();
  vi.advanceTimersByTime(60_000);
  return texts;
}

test('a log gets a line now and then, and none for short work', () => {
  expect(written(false, 1000)).toEqual([]);
  expect(written(false, 11_000)).toEqual(['Planned 1 of 2 keys\n', 'Planned 1 of 2 keys\n']);
});

test('a terminal gets one line, which is cleared at the end', () => {
  expect(written(true, 300)).toEqual(['\rPlanned 1 of 2 keys\x1b[K', '\r\x1b[K']);
});
