import type { Command } from 'commander';
import { flag } from '../flags.ts';

export function addInitCommand(program: Command): void {
  program
    .command('init')
    .description('scaffold a project with a function and its test')
    .argument('[dir]', "the project's folder", '.')
    .addOption(flag('--from <spec>', 'the git URL or tarball to install Evenkeel from (default: a copy of this one)'))
    .action(async (dir: string, flags: { from?: string }) => (await import('../init/scaffold.ts')).init(dir, flags));
}
