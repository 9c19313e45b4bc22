import { ask, token } from './api.js';
import { badge, byId, h, render } from './dom.js';
import { health, overview } from './overview.js';
import { refreshPanel, startPanel } from './panel.js';
import { Series } from './series.js';

const POLL_MS = 1000;

const series = new Series();
/** The last good answer stays on show, dimmed, while there is `trouble`. */
let status;
let trouble;
let pointer;

function draw() {
  render(byId('health'), trouble ? badge('bad', 'Not connected') : status && health(status));
  byId('overview').classList.toggle('stale', Boolean(trouble));
  const notice = h('div.notices.trouble', {}, trouble && h('p.notice', {}, `${trouble} Trying again.`));
  render(byId('overview'), notice, status && overview(status, series, pointer));
}

async function poll() {
  const [{ answer, error, code }] = await Promise.all([ask('status'), refreshPanel()]);
  const locked = code === 401;
  byId('login').hidden = !locked;
  byId('workspace').hidden = locked;
  if (locked) {
    render(byId('health'));
    render(byId('login-error'), token.get() ? 'That token was not accepted.' : '');
    byId('unlock').disabled = false;
    byId('token').focus();
    return;
  }
  trouble = answer ? undefined : (error ?? `The instance answered ${code}.`);
  if (answer) series.add((status = answer));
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

let frame;
function point({ type, target, clientX }) {
  const box = type === 'pointermove' ? target.closest('.plot')?.getBoundingClientRect() : undefined;
  if (!box && pointer === undefined) return;
  pointer = box && (clientX - box.left) / box.width;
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
