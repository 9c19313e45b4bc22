import { expect, test } from 'vitest';
import { Redactor } from './redactor.ts';

const secretOf = (...values: string[]) => ({ stringData: { ...values } });

function knowing(stringData: Record<string, string>): Redactor {
  const redactor = new Redactor();
  redactor.learn({ stringData });
  return redactor;
}

test('the settings of a connection are not redacted, as keys of a Secret or within a value', () => {
  const settings = { username: 'postgres', sslmode: 'require', PGHOST: 'db.example.com', dbName: 'orders' };
  const lines = (format: (key: string, value: string) => string): string =>
    Object.entries({ ...settings, password: 'swordfish' })
      .map((entry) => format(...entry))
      .join('\n');
  const redactor = knowing({
    ...settings,
    POSTGRES_DB: 'invoices',
    'admin-user': 'me@example.com',
    uri: 'postgres://postgres:swordfish@db.example.com:5432/orders?sslmode=require',
    'a.json': JSON.stringify(settings, null, 2),
    'a.env': lines((key, value) => `${key}=${value}`),
    'a.yaml': `server:\n${lines((key, value) => `  ${key}: ${value}`)}`,
  });
  const error =
    'from server: image postgres:16 is required; me@example.com may require orders, invoices at db.example.com:5432, sslmode=require';
  expect(redactor.text(`${error} swordfish`)).toBe(`${error} [redacted]`);
});

test.each([
  ['user', 'ghp4fQ9zR2xW7kL0mN3bV8c'],
  ['user', 'admin:swordfish'],
  ['database', 'postgres://me:swordfish@db/orders'],
  ['password-user', 'swordfish'],
  ['ghost', 'swordfish'],
])('%s: %s is no setting', (key, value) => {
  expect(knowing({ [key]: value }).text(value)).toBe('[redacted]');
});

const BASE64 = Buffer.from('swordfish').toString('base64');

test.each([
  ['/data/password', BASE64],
  ['/data', { password: BASE64 }],
  ['/stringData/password', 'swordfish'],
  ['/stringData', { password: 'swordfish' }],
  ['', { data: { password: BASE64 } }],
])('a JSON patch of a Secret at "%s" gives its value away', (path, value) => {
  const redactor = new Redactor();
  const others = [
    { op: 'remove', path: '/data/old' },
    { op: 'add', path: '/metadata/labels', value: { a: 'marlin-7' } },
    null,
  ];
  redactor.learn([...others, { op: 'replace', path, value }]);
  expect(redactor.text('swordfish, marlin-7, undefined')).toBe('[redacted], marlin-7, undefined');
});

test.each([
  'kind: Secret\nstringData:\n  password: swordfish\n',
  JSON.stringify({ data: { password: BASE64 } }),
  JSON.stringify([{ op: 'add', path: '/data/password', value: BASE64 }]),
])('so does a body that is sent as text: %j', (body) => {
  const redactor = new Redactor();
  for (const each of ['a: *missing', 'just words', '{', body]) redactor.learn(each);
  expect(redactor.text('Secret swordfish')).toBe('Secret [redacted]');
});

test('a value that could be part of a word is redacted only as a whole word', () => {
  const redactor = knowing({ a: 'require', b: 'configuration', c: 'hunter2', d: 'k8Zq2-xW7rT0p' });
  const words = 'required prerequire reconfigurations hunter22';
  expect(redactor.text(words)).toBe(words);
  for (const before of ['', ' ', 'A_', '\\n', '\\u001b', '%3A', '\x1b[31m', 'mysql -p', '密码']) {
    expect(redactor.text(`${before}hunter2.`)).toBe(`${before}[redacted].`);
  }
  expect(redactor.text('xk8Zq2-xW7rT0px')).toBe('x[redacted]x');
});

test.each([
  ['postgres://me:swordfish@db:5432/orders', 'swordfish'],
  ['redis://:swordfish@a,redis://:other-one@b', 'swordfish'],
  ['mongodb://me:sword%40f%2Fish@a:1,b:2/c', 'sword@f/ish'],
  ['amqp://me:sw@rd/fish@mq', 'sw@rd/fish'],
  ['jdbc:mysql://db/a?user=me&password=swordfish&ssl=true', 'swordfish'],
  ['https://hooks.example.com/T0/B0/aB3dE5gH7jK9mN1pQ3sT5vX7', 'aB3dE5gH7jK9mN1pQ3sT5vX7'],
  ['me:swordfish@tcp(db:3306)/orders', 'swordfish'],
  ['db:5432:orders:me:swordfish', 'swordfish'],
  ["host=db password='sword fish' user=me", 'sword fish'],
  ['Server=db;Password=sword fish;User Id=me', 'sword fish'],
  ['[default]\naws_secret_access_key = sword/fish\n', 'sword/fish'],
  ['db:\n  password: sword fish # ours\n', 'sword fish'],
  ['A=b\nSTRIPE=sk_live_1234\n', 'sk_live_1234'],
  ['Bearer swordfish', 'swordfish'],
  ['<server><password>swordfish</password></server>', 'swordfish'],
  ['{"a":[{"any":"sword\\"fish\\u00e9"}]}', 'sword"fishé'],
  ['\ufeff{"pin":90817263}', '90817263'],
  ['{"passwords":{"user":"swordfish"}}', 'swordfish'],
  ['{"url":"postgres://me:swordfish@db"}', 'swordfish'],
  ['{"private_key":"first-line\\nsecond-line"}', 'second-line'],
  [`{"auths":{"registry":{"auth":"${btoa('me:swordfish')}"}}}`, 'swordfish'],
])('in %j, %j is redacted alone', (value, part) => {
  expect(knowing({ value }).text(`got ${part}.`)).toBe('got [redacted].');
});

test('a value is redacted in a URL and in a Basic header that were made of it', () => {
  const password = 'sword fish&chips/42';
  const redactor = knowing({ password });
  const url = Object.assign(new URL('https://me@host'), {
    password,
    search: String(new URLSearchParams({ password })),
  });
  expect(redactor.text(`${url} ${encodeURIComponent(password)}`)).toBe(
    'https://me:[redacted]@host/?password=[redacted] [redacted]',
  );
  for (const user of ['a', 'ab', 'abc']) {
    expect(redactor.text(btoa(`${user}:${password}`))).toMatch(/^.{4,8}\[redacted\].{0,4}$/);
  }
});

test('a value of any size and depth is learnt', () => {
  const deep = `${'['.repeat(20_000)}"swordfish"${']'.repeat(20_000)}`;
  const redactor = new Redactor(2000);
  for (const piece of ['a', 'a:', '://a:', 'token=', ' ']) redactor.learn(secretOf(`x${piece.repeat(5000)}x`));
  redactor.learn(secretOf(deep));
  expect(redactor.text('swordfish')).toBe('[redacted]');
});

test('a redactor at its limit forgets what it saw longest ago, and never what it must keep', () => {
  const redactor = new Redactor(5000);
  redactor.keep(secretOf('always-kept'));
  redactor.learn(secretOf('always-kept', 'seen-once'));
  for (let n = 0; n < 100; n++) redactor.learn(secretOf('seen-often', `other-${n}`));
  expect(redactor.text('always-kept seen-once seen-often other-99')).toBe('[redacted] seen-once [redacted] [redacted]');
});

test('values that overlap are redacted whole', () => {
  const redactor = new Redactor();
  redactor.learn(secretOf('abcdefgh', 'efghijkl'));
  expect(redactor.text('<abcdefghijkl> abcdefg')).toBe('<[redacted]> abcdefg');
});
