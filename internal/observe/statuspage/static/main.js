// Polls the router, and shows the overview or one route as the address says.

import { address, fillForms, restorePlace } from './address.js';
import { call, reason } from './api.js';
import { byId, show, tag } from './dom.js';
import { span } from './format.js';
import { showOverview, showState } from './overview.js';
import { record } from './rates.js';
import { refreshExplanation, refreshRoute } from './route.js';
import { refreshRoutes } from './routes.js';
import { showZones } from './zones.js';

/** @type {import('./api.js').Overview | undefined} */
let latest;
let answeredAt = 0;

const onRoute = () => address().page === 'route';

function draw() {
  if (!latest || document.body.classList.contains('lost')) return;
  showState(latest);
  showOverview(latest);
  showZones(latest);
}

/** @returns {Promise<void>} */
const refreshPage = () => (onRoute() ? refreshRoute(address().parameters) : refreshRoutes());

/** @param {unknown} [error] */
function showNotice(error) {
  document.body.classList.toggle('lost', !!error);
  if (error) show(byId('state'));
  const age = answeredAt ? ` What you see is ${span((Date.now() - answeredAt) / 1000)} old.` : '';
  // The age changes every second, which a screen reader should not announce.
  show(byId('notice'), !!error && tag('strong', reason(error)));
  show(byId('age'), !!error && `${age} The page keeps trying.`);
}

/** @param {number} round */
async function poll(round) {
  if (!document.hidden || round === 0) {
    try {
      latest = await call('overview');
      answeredAt = Date.now();
      record(latest);
      showNotice();
      draw();
      if (round === 0) await navigate();
      else if (round % 2 === 0 || onRoute()) await refreshPage(); // the list visits every route
    } catch (error) {
      showNotice(error);
    }
  }
  setTimeout(poll, 1000, latest ? round + 1 : 0);
}

async function navigate() {
  const route = onRoute();
  byId('overview').hidden = route;
  byId('route').hidden = !route;
  show(byId('route'));
  if (!route) fillForms();
  await Promise.all([refreshPage(), !route && refreshExplanation()]);
  draw();
  if (restorePlace()) return;
  if (route) {
    byId('route').focus({ preventScroll: true });
    scrollTo(0, 0);
  } else if (address().parameters.has('url')) {
    byId('explain').scrollIntoView();
  } else if (address().parameters.size) {
    byId('search').scrollIntoView();
  }
}

addEventListener('hashchange', navigate);
addEventListener('keydown', (event) => {
  if (event.key === '/' && !(event.target instanceof HTMLInputElement) && !onRoute()) {
    event.preventDefault();
    byId('search').querySelector('input')?.focus();
  }
});
byId('zones').addEventListener('click', async ({ target }) => {
  if (target instanceof HTMLButtonElement) {
    await call('demo', { zone: target.closest('li')?.dataset.zone ?? '', fault: target.dataset.fault ?? '' }).catch(showNotice);
  }
});
poll(0);
