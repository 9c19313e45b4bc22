// The least that converging can cost: one list, then only the necessary writes. It watches and caches nothing.
import { readFileSync } from 'node:fs';
import { Pool } from 'undici';
import { childOf, CONCURRENCY, MANAGER, statusOf } from './job.js';

const { clusters, users } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const { server, 'certificate-authority-data': ca } = clusters[0].cluster;
const pool = new Pool(server, { allowH2: false, connect: { ca: Buffer.from(ca, 'base64') } });
const authorization = `Bearer ${users[0].user.token}`;

async function send(method, path, type, body) {
  const headers = { authorization, 'content-type': type };
  const response = await pool.request({ method, path, headers, body: body && JSON.stringify(body) });
  if (response.statusCode >= 300) throw new Error(`${method} ${path}: ${await response.body.text()}`);
  return response.body;
}

async function converge(widget) {
  const { name, namespace } = widget.metadata;
  const child = `/api/v1/namespaces/${namespace}/configmaps/${name}?fieldManager=${MANAGER}&force=true`;
  const status = `/apis/example.com/v1/namespaces/${namespace}/widgets/${name}/status?fieldManager=${MANAGER}`;
  await (await send('PATCH', child, 'application/apply-patch+yaml', childOf(widget))).dump();
  await (await send('PATCH', status, 'application/merge-patch+json', statusOf(widget))).dump();
}

const { items } = await (await send('GET', '/apis/example.com/v1/widgets')).json();
console.log('{"msg":"ready"}');
const work = async () => {
  while (items.length > 0) await converge(items.pop());
};
await Promise.all(Array.from({ length: CONCURRENCY }, work));
// Stays, so that its CPU time and memory can be read like the others'.
setInterval(() => {}, 60_000);
