import type { Command } from 'commander';
import { addFlags, clusterFlags } from '../flags.ts';
import type { MigrateFlags } from '../migrate.ts';
import { envFlag } from './deploy.ts';

export function addMigrateCommand(program: Command): void {
  const migrate = program
    .command('migrate')
    .description("rewrite the stored objects of these functions' resources in their storage version")
    .argument('<path...>', 'function files, or folders of them')
    .action(async (paths: string[], flags: MigrateFlags) => (await import('../migrate.ts')).migrate(paths, flags));
  addFlags(migrate, [envFlag()], clusterFlags());
}
