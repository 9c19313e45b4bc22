#!/usr/bin/env node
// An old Node must be able to parse this file in order to hear that it is too old: so no recent syntax here.
const [major, minor] = process.versions.node.split('.').map(Number);

function refuse(message) {
  process.stderr.write(`evenkeel: ${message}\n`);
  process.exitCode = 2;
}

if (major < 22 || (major === 22 && minor < 19)) {
  refuse(
    `Node 22.19 or later is needed, and this is Node ${process.versions.node}. ` +
      'Install a newer one from https://nodejs.org/en/download.',
  );
} else {
  process.getBuiltinModule('node:module').enableCompileCache();
  import('../dist/services/cli/main.js').catch((error) => {
    const unbuilt = error.code === 'ERR_MODULE_NOT_FOUND' && String(error.url).endsWith('/dist/services/cli/main.js');
    if (!unbuilt) throw error;
    refuse('this copy is not built. In a checkout, run "npm run build"; otherwise reinstall it with scripts allowed.');
  });
}
