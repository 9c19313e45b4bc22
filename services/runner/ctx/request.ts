import { isRecord } from '../../../lib/base/json.ts';
import { truncated } from '../../../lib/base/truncated.ts';
import { targetOf, type Target } from '../../../lib/dry-run/target.ts';
import type { Arguments } from '../../../lib/function-host/ctx-arguments.ts';
import { isTokenReply } from '../../../lib/function-host/token-reply.ts';
import { isApiError } from '../../../lib/kube/api-error.ts';
import { groupOf } from '../../../lib/kube/paths.ts';
import { WRITE_FORMS } from '../../../lib/kube/requests.ts';
import type { ApiRequest, Metadata } from '../../../lib/kube/types.ts';
import { UNKNOWN_VERSION } from '../../../lib/store/key-state.ts';
import { nameOf } from '../../../lib/store/names.ts';
import { kindFor, type DeclaredKind } from '../address.ts';
import { noteVersion, sendEntry } from '../consistency/write.ts';
import { objectId } from '../object-id.ts';
import type { Call } from '../run.ts';
import { answerInPlaceOfDelete, metadataOf, noteAnswer } from './held-deletions.ts';

/** `ctx.request`: any call of the API, sent as it is given. */

const LISTED_REQUEST_BYTES = 500;
/** A request to one of these leaves its object as it is. */
const CHANGES_NOTHING = /^(token|proxy|exec|attach|portforward)(\/|$)/;

export async function request(call: Call, { method, path, body, headers }: Arguments['request']): Promise<unknown> {
  const defaults: typeof headers = method === 'PATCH' ? { 'content-type': WRITE_FORMS.merge.contentType } : {};
  const whole = { method, path, body, headers: { ...defaults, ...headers } };
  if (/\/secrets\b/.test(path)) call.redactor.learn(body);
  const answer = await (['GET', 'HEAD', 'OPTIONS'].includes(method) ? call.request(whole) : write(call, whole));
  if (isTokenReply(answer) || (isRecord(answer) && answer.kind === 'Secret')) call.redactor.learn(answer);
  if (isRecord(answer) && answer.kind === 'SecretList' && Array.isArray(answer.items)) {
    for (const secret of answer.items) call.redactor.learn(secret);
  }
  return answer;
}

/** A write to a declared kind enters the journal as any other does, so the key's later reads show it. */
async function write(call: Call, request: ApiRequest): Promise<unknown> {
  const { method, path, body } = request;
  const nothingThere = await answerInPlaceOfDelete(call, method, path, body);
  if (nothingThere) return nothingThere;
  const parsed = targetOf(path);
  const target = typeof parsed === 'object' && !CHANGES_NOTHING.test(parsed.subresource ?? '') ? parsed : undefined;
  const kind = target && (await declaredKindAt(call, target));
  await call.announce(kind?.groupKind);
  // The query is left out, as it may hold a command or a token.
  const line = truncated(call.redactor.text(`${method} ${path.split('?')[0]}`), LISTED_REQUEST_BYTES);
  const entry = call.journal.add({ line, kind, version: kind && UNKNOWN_VERSION });
  // The answer may be in another version or hold only a part, so the next read of the object asks the API server.
  const placeAt = (name: string | undefined): void => {
    if (!kind || !name) return;
    entry.place = { namespace: target.namespace, name };
    call.journal.writing(objectId(kind.info, nameOf(entry.place)), entry);
  };
  placeAt(target?.name);

  const answer = await sendEntry(call, entry, request);
  noteAnswer(call, method, path, answer);
  const metadata = metadataOf(answer);
  if (!entry.place) placeAt(metadata.name);
  if (typeof metadata.resourceVersion !== 'string') return answer;
  // So that a key which keeps waking itself this way is slowed like any other.
  entry.event = metadata.resourceVersion;
  if (kind && method !== 'DELETE') noteVersion(call, entry, kind, metadata as Metadata);
  return answer;
}

/** In whichever version the function has declared it. */
async function declaredKindAt(call: Call, { apiVersion, plural }: Target): Promise<DeclaredKind | undefined> {
  for (const { declaration } of call.scope.declared) {
    if (groupOf(declaration.apiVersion) !== groupOf(apiVersion)) continue;
    const info = await call.scope.client.resolve(declaration).catch((error: unknown) => {
      if (!isApiError(error, 404)) throw error;
    });
    if (info?.plural === plural) return kindFor(call, declaration);
  }
  return undefined;
}
