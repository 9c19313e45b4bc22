import { ask, token } from './api.js';
import { denialTable } from './denials.js';
import { badge, byId, render } from './dom.js';
import { span } from './format.js';
import { functionList } from './functions.js';
import { health } from './health.js';
import { closePanel, refreshPanel, startPanel } from './panel.js';
import { pipeline } from './pipeline.js';
import { Series } from './series.js';
import { replicaTable, sourceTable } from './tables.js';
import { trouble } from './trouble.js';

const POLL_MS = 1000;
/** A frozen instance neither answers nor refuses, so the page is stale once an answer is this late. */
const LATE_MS = 2000;

const series = new Series();
const view = { pointer: undefined, chosen: new Map() };
/** The last good answer stays on show, dimmed, while there is an `outage`. */
let status;
let answeredAt;
let outage;

function draw() {
  render(byId('health'), outage ? badge('bad', outage.label) : status && health(status));
  const age = status ? ` What you see is from ${new Date(answeredAt).toLocaleTimeString()}.` : '';
  render(byId('connection'), outage && `${outage.text}${age} Trying again.`);
  byId('connection').hidden = !outage;
  byId('workspace').classList.toggle('stale', Boolean(outage));
  if (!status) return;
  render(
    byId('overview'),
    trouble(status),
    pipeline(status, series),
    functionList(status, series, view),
    denialTable(status),
    sourceTable(status),
    replicaTable(status),
  );
}

async function poll() {
  const late = setTimeout(() => {
    outage ??= { label: 'Stale', text: `The instance has taken over ${span(LATE_MS)} to answer.` };
    draw();
  }, LATE_MS);
  const [{ answer, error, code }] = await Promise.all([ask('status'), refreshPanel()]);
  clearTimeout(late);
  const locked = code === 401;
  byId('login').hidden = !locked;
  byId('workspace').hidden = locked;
  if (locked) {
    byId('connection').hidden = true;
    render(byId('health'));
    render(byId('login-error'), token.get() ? 'That token was not accepted.' : '');
    byId('unlock').disabled = false;
    byId('token').focus();
    return;
  }
  outage = answer ? undefined : { label: 'Not connected', text: error ?? `The instance answered ${code}.` };
  if (answer) {
    series.add((status = answer));
    answeredAt = Date.now();
  }
  setTimeout(poll, POLL_MS);
  draw();
}

byId('login').addEventListener('submit', (event) => {
  event.preventDefault();
  token.set(byId('token').value.trim());
  byId('login').reset();
  byId('unlock').disabled = true;
  poll();
});

byId('health').addEventListener('click', (event) => {
  event.preventDefault();
  closePanel();
  scrollTo(0, 0);
  byId('trouble')?.focus({ preventScroll: true });
});

byId('overview').addEventListener('click', ({ target }) => {
  if (!target.matches('.toggle')) return;
  view.chosen.set(target.name, target.ariaExpanded !== 'true');
  draw();
});

let frame;
function point({ type, target, clientX }) {
  const box = type === 'pointermove' ? target.closest('.plot')?.getBoundingClientRect() : undefined;
  if (!box && view.pointer === undefined) return;
  view.pointer = box && (clientX - box.left) / box.width;
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}
byId('overview').addEventListener('pointermove', point);
byId('overview').addEventListener('pointerleave', point);

const { dataset } = document.documentElement;
dataset.theme = localStorage.getItem('evenkeel-theme') ?? '';
byId('theme').addEventListener('click', () => {
  const dark = dataset.theme ? dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  localStorage.setItem('evenkeel-theme', (dataset.theme = dark ? 'light' : 'dark'));
});

startPanel();
poll();
