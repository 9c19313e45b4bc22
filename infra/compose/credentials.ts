// Makes what the local API server needs in order to start: node credentials.ts FOLDER
// What is there already is kept, so that kubeconfigs and tokens outlast a restart.
import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { existsSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const [folder] = process.argv.slice(2);
if (!folder) throw new Error('Usage: node credentials.ts FOLDER');

function writeOnce(path: string, text: string | Buffer): void {
  if (existsSync(path)) return;
  writeFileSync(`${path}.new`, text, { mode: 0o600 });
  renameSync(`${path}.new`, path);
}

// RBAC knows a ServiceAccount by its user name, so the platform gets the rights that it has in a pod.
const users = ['admin,admin,system:masters', 'system:serviceaccount:evenkeel-system:evenkeel,platform'];
writeOnce(join(folder, 'tokens.csv'), users.map((user) => `${randomBytes(24).toString('hex')},${user}\n`).join(''));

const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
writeOnce(join(folder, 'service-account.key'), privateKey.export({ type: 'sec1', format: 'pem' }));
