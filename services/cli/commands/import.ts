import type { Command } from 'commander';
import { addFlags, clusterFlags, flag } from '../flags.ts';
import type { ImportFlags } from '../import/import.ts';

export function addImportCommand(program: Command): void {
  const command = program
    .command('import')
    .description("write types for other people's CRDs")
    .argument('[file...]', 'YAML or JSON files, folders of them, or - for standard input')
    .action(async (paths: string[], flags: ImportFlags) =>
      (await import('../import/import.ts')).importCrds(paths, flags),
    );
  const own = [
    flag('--from-cluster <group>', "take the cluster's CRDs of this API group"),
    flag('--out <dir>', 'where to write GROUP/VERSION.ts').default('kinds'),
  ];
  addFlags(command, own, clusterFlags());
}
