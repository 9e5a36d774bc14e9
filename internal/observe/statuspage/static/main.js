// Polls the router, and shows the overview or one route as the address says.

import { call, reason } from './api.js';
import { byId, pill, show } from './dom.js';
import { showOverview, showState } from './overview.js';
import { record } from './rates.js';
import { refreshRoute } from './route.js';
import { refreshRoutes } from './routes.js';
import { showZones } from './zones.js';

/** @type {import('./api.js').Overview | undefined} */
let latest;

/** @returns {URLSearchParams | undefined} The route that the address names. */
function chosenRoute() {
  const [, query] = location.hash.split('#/route?');
  return query === undefined ? undefined : new URLSearchParams(query);
}

function draw() {
  if (!latest) return;
  showState(latest);
  showOverview(latest);
  showZones(latest);
}

/** @returns {Promise<void>} */
function refreshPage() {
  const route = chosenRoute();
  byId('overview').hidden = !!route;
  byId('route').hidden = !route;
  return route ? refreshRoute(route) : refreshRoutes();
}

/** @param {number} round */
async function poll(round) {
  if (!document.hidden) {
    try {
      latest = await call('overview');
      record(latest);
      document.body.classList.remove('lost');
      draw();
      if (round % 2 === 0 || chosenRoute()) await refreshPage(); // the list visits every route
    } catch (error) {
      document.body.classList.add('lost');
      show(byId('state'), pill('bad', `No answer from the router: ${reason(error)}`));
    }
  }
  setTimeout(poll, 1000, round + 1);
}

addEventListener('hashchange', async () => {
  show(byId('route'));
  await refreshPage();
  draw();
  if (chosenRoute()) {
    byId('route').focus({ preventScroll: true });
    scrollTo(0, 0);
  }
});
addEventListener('keydown', (event) => {
  if (event.key === '/' && !(event.target instanceof HTMLInputElement) && !chosenRoute()) {
    event.preventDefault();
    byId('search').querySelector('input')?.focus();
  }
});
byId('zones').addEventListener('click', async ({ target }) => {
  if (target instanceof HTMLButtonElement) {
    await call('demo', { zone: target.closest('li')?.dataset.zone ?? '', fault: target.dataset.fault ?? '' })
      .catch((error) => show(byId('state'), pill('bad', reason(error))));
  }
});
poll(0);
