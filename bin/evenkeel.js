#!/usr/bin/env node
// An old Node must be able to parse this file in order to hear that it is too old: so no recent syntax here.
const [major, minor] = process.versions.node.split('.').map(Number);

// Runs its arguments, passes signals on, and exits with their code. While it waits, a shell collects every orphan.
const INIT = `
exec 3<&0
"$@" <&3 3<&- &
for signal in HUP INT QUIT TERM USR1 USR2; do trap "signalled=1; kill -s $signal $! 2>/dev/null" $signal; done
while signalled=; wait $!; code=$?; [ "$signalled" ]; do :; done
exit $code`;

function refuse(message) {
  process.stderr.write(`evenkeel: ${message}\n`);
  process.exitCode = 2;
}

if (major < 22 || (major === 22 && minor < 19)) {
  refuse(
    `Node 22.19 or later is needed, and this is Node ${process.versions.node}. ` +
      'Install a newer one from https://nodejs.org/en/download.',
  );
} else if (process.pid === 1 && process.execve && process.getBuiltinModule('node:fs').existsSync('/bin/sh')) {
  // A container's first process inherits what functions leave in the background, and Node would keep those as zombies.
  const command = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  process.execve('/bin/sh', ['sh', '-c', INIT, 'evenkeel-init', ...command], process.env);
} else {
  import('../dist/services/cli/main.js').catch((error) => {
    const unbuilt = error.code === 'ERR_MODULE_NOT_FOUND' && String(error.url).endsWith('/dist/services/cli/main.js');
    if (!unbuilt) throw error;
    refuse('this copy is not built. In a checkout, run "npm run build"; otherwise reinstall it with scripts allowed.');
  });
}
