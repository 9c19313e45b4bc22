import type { Command } from 'commander';

export function addDeployCommands(_program: Command): void {}
