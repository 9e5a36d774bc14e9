// The list of routes. The router searches and pages it, so its size does not matter here.

import { address, setAddress, valuesOf } from './address.js';
import { call, reason } from './api.js';
import { breakable, byId, el, findingTone, pill, show, table, tag } from './dom.js';
import { amount, counted, millis } from './format.js';

/** @import {Name, RouteRow} from './api.js' */

const pageSize = 25;
let found = 0;
/** The rows that are shown, and the search that they answer. */
let shown = { search: '', routes: /** @type {RouteRow[]} */ ([]) };
/** Counts the calls, so that a late answer cannot replace a newer one. */
let calls = 0;

/** @type {(route: Name) => string} */
export const routeTitle = ({ kind, namespace, name }) => [kind, namespace ? `${namespace}/${name}` : name].filter(Boolean).join(' ');

/** @type {(route: Name) => Element} */
export function routeLink(route) {
  const { kind, namespace, name } = route;
  return el('a', { href: `#/route?${new URLSearchParams({ namespace, name, ...(kind && { kind }) })}` }, ...breakable(routeTitle(route)));
}

/** @type {(route: Name) => string} */
export const served = ({ host, path, moreHosts }) => host + (path ?? '') + (moreHosts ? ` and ${moreHosts.length} more` : '');

const offsetNow = () => Math.max(0, Math.floor(Number(address().parameters.get('offset'))) || 0);

/**
 * While somebody is at a row, the rows keep their places, and only their figures change.
 * @type {(search: string, routes: RouteRow[]) => RouteRow[]}
 */
function steady(search, routes) {
  if (search === shown.search && (byId('routes').contains(document.activeElement) || byId('routes').matches(':hover'))) {
    const fresh = new Map(routes.map((route) => [routeTitle(route), route]));
    const held = new Set(shown.routes.map(routeTitle));
    routes = [...shown.routes.map((old) => fresh.get(routeTitle(old)) ?? old), ...routes.filter((route) => !held.has(routeTitle(route)))].slice(0, pageSize);
  }
  shown = { search, routes };
  return routes;
}

/** @returns {Promise<void>} */
export async function refreshRoutes() {
  const mine = ++calls;
  const offset = offsetNow();
  const { q, problems, refused, sort } = valuesOf(byId('search'));
  const search = { q, problems, refused, sort: sort || 'traffic', offset: String(offset), limit: String(pageSize) };
  try {
    const list = await call('routes', search);
    if (mine !== calls || address().page) return;
    found = list.found;
    if (offset > 0 && offset >= found) return await turnTo(0);
    show(byId('refused'), pill(list.refused ? 'bad' : '', amount(list.refused)));
    show(byId('routes'), found
      ? table(['Route', 'Host and path', 'Kind', 'Verdict', '>Pods up', '>Requests/s', '>Response', '>5xx'], steady(JSON.stringify(search), list.routes).map(row))
      : tag('p.empty', list.total ? 'No route matches.' : 'There are no routes yet.'));
    const range = found > pageSize ? `${offset + 1}–${offset + list.routes.length} of ` : '';
    show(byId('range'), range + counted(found, 'route') + (found < list.total ? `, out of ${list.total.toLocaleString('en')}` : ''));
    for (const [id, possible] of Object.entries({ previous: offset > 0, next: offset + pageSize < found })) {
      byId(id).hidden = found <= pageSize;
      byId(id).ariaDisabled = String(!possible); // a disabled button would lose the focus
    }
  } catch (error) {
    if (mine === calls) show(byId('range'), reason(error));
  }
}

/** @type {(route: RouteRow) => (import('./dom.js').Child | import('./dom.js').Child[])[]} */
function row(route) {
  const { traffic, pods, podsUp, podsUntried, worst, warnings } = route;
  const verdict = worst ? el(`span.pill.${findingTone(worst)}`, { title: worst.message }, worst.code) : pill('good', 'Admitted');
  const more = warnings - (route.reason ? 0 : 1);
  const tone = podsUp + podsUntried === pods ? '' : podsUp + podsUntried ? 'toned.warn' : 'toned.bad';
  const health = podsUntried && podsUntried === pods ? tag('span.quiet', `${pods} untried`) : tag(`span.${tone}`, `${podsUp} of ${pods}`);
  return [
    routeLink(route), breakable(served(route)), route.termination, [verdict, more > 0 && tag('span.quiet', ` +${more}`)],
    ...(traffic
      ? [health, amount(traffic.rate), traffic.responseMs ? millis(traffic.responseMs) : '–', amount(traffic.serverErrors)]
      : ['–', '–', '–', '–']),
  ];
}

/** @type {(start: number) => Promise<void>} */
async function turnTo(start) {
  if (start > 0 && start >= found) return;
  setAddress({ ...valuesOf(byId('search')), offset: start ? String(start) : '' });
  await refreshRoutes();
}

byId('search').addEventListener('input', () => turnTo(0));
byId('search').addEventListener('submit', (event) => event.preventDefault());
byId('previous').addEventListener('click', () => turnTo(Math.max(0, offsetNow() - pageSize)));
byId('next').addEventListener('click', () => turnTo(offsetNow() + pageSize));
