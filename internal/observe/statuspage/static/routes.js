// The list of routes. The router searches and pages it, so its size does not matter here.

import { call, fields, reason } from './api.js';
import { byId, el, pill, show, table, tag } from './dom.js';
import { amount, counted, millis } from './format.js';

/** @import {Name, RouteRow} from './api.js' */

const pageSize = 25;
let offset = 0;
let found = 0;
/** Counts the calls, so that a late answer cannot replace a newer one. */
let calls = 0;

/** @type {(route: Name) => string} */
export const routeTitle = ({ kind, namespace, name }) => [kind, namespace ? `${namespace}/${name}` : name].filter(Boolean).join(' ');

/** @type {(route: Name) => Element} */
export function routeLink(route) {
  const { kind, namespace, name } = route;
  return el('a', { href: `#/route?${new URLSearchParams({ namespace, name, ...(kind && { kind }) })}` }, routeTitle(route));
}

/** @type {(route: Name) => string} */
export const served = ({ host, path, moreHosts }) => host + (path ?? '') + (moreHosts ? ` and ${moreHosts.length} more` : '');

/** @returns {Promise<void>} */
export async function refreshRoutes() {
  const mine = ++calls;
  try {
    const list = await call('routes', { ...fields(byId('search')), offset: String(offset), limit: String(pageSize) });
    if (mine !== calls) return;
    found = list.found;
    if (offset > 0 && offset >= found) return await turnTo(0);
    show(byId('routes'), found
      ? table(['Route', 'Host and path', 'Kind', 'Verdict', '>Pods up', '>Requests/s', '>Response', '>5xx'], list.routes.map(row))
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

/** @type {(route: RouteRow) => (Element | string)[]} */
function row(route) {
  const { traffic, pods, podsUp } = route;
  const verdict = route.reason ? pill('bad', route.reason) : route.warnings ? pill('warn', counted(route.warnings, 'warning')) : pill('good', 'Admitted');
  const tone = podsUp === 0 ? 'toned.bad' : podsUp < pods ? 'toned.warn' : '';
  return [
    routeLink(route), served(route), route.termination, verdict,
    ...(traffic
      ? [tag(`span.${tone}`, `${podsUp} of ${pods}`), amount(traffic.rate), traffic.responseMs ? millis(traffic.responseMs) : '–', amount(traffic.serverErrors)]
      : ['–', '–', '–', '–']),
  ];
}

/** @type {(start: number) => Promise<void>} */
async function turnTo(start) {
  if (start < 0 || (start > 0 && start >= found)) return;
  offset = start;
  await refreshRoutes();
}

byId('search').addEventListener('input', () => turnTo(0));
byId('search').addEventListener('submit', (event) => event.preventDefault());
byId('previous').addEventListener('click', () => turnTo(offset - pageSize));
byId('next').addEventListener('click', () => turnTo(offset + pageSize));
