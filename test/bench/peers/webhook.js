// The least that a Node program can do for the work of functions/webhooks.ts.
import { createServer } from 'node:https';

const ANSWERS = {
  '/mutate'({ object }) {
    const { labels } = object.metadata;
    if (labels?.tier) return { allowed: true };
    const [path, value] = labels ? ['/metadata/labels/tier', 'free'] : ['/metadata/labels', { tier: 'free' }];
    return { allowed: true, patchType: 'JSONPatch', patch: btoa(JSON.stringify([{ op: 'add', path, value }])) };
  },
  '/validate': ({ object }) =>
    object.spec.message === 'forbidden'
      ? { allowed: false, status: { message: 'that is forbidden' } }
      : { allowed: true },
  '/convert'({ objects, desiredAPIVersion: apiVersion }) {
    const convertedObjects = objects.map(({ spec: { message, text, padding }, ...rest }) => {
      return {
        ...rest,
        apiVersion,
        spec: apiVersion.endsWith('/v2') ? { text: message, padding } : { message: text, padding },
      };
    });
    return { result: { status: 'Success' }, convertedObjects };
  },
};

createServer({ cert: process.env.CERT, key: process.env.KEY }, (incoming, outgoing) => {
  const chunks = [];
  incoming.on('data', (chunk) => chunks.push(chunk));
  incoming.on('end', () => {
    const { apiVersion, kind, request } = JSON.parse(Buffer.concat(chunks).toString());
    const response = { uid: request.uid, ...ANSWERS[incoming.url.split('?')[0]](request) };
    const body = JSON.stringify({ apiVersion, kind, response });
    outgoing
      .writeHead(200, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(body) })
      .end(body);
  });
}).listen(Number(process.argv[3]), '127.0.0.1', () => console.log('{"msg":"ready"}'));
