// One route's page, and the explanation of one request.

import { call, fields, reason } from './api.js';
import { byId, el, facts, figure, pill, show, table, tag } from './dom.js';
import { ago, amount, counted, healthTone, millis, percent, zoneName, zoneTone } from './format.js';
import { routeLink, routeTitle, served } from './routes.js';

/** @import {Report, Route} from './api.js' */
/** @import {Child} from './dom.js' */

const back = () => el('a.wide', { href: '#/' }, '← Overview');

/** @type {(parameters: URLSearchParams) => Promise<void>} */
export async function refreshRoute(parameters) {
  const asked = location.hash;
  const page = await call('route', Object.fromEntries(parameters)).then(routePage, (error) => [tag('p.verdict.bad', reason(error))]);
  if (asked === location.hash) show(byId('route'), back(), ...page);
}

/** @type {(title: string, ...content: Child[]) => Element} */
const panel = (title, ...content) => tag('section.panel', tag('h2', title), ...content);

/** @type {(title: string, ...content: Child[]) => Element} */
const part = (title, ...content) => tag('div.stack', tag('h3', title), ...content);

/** @type {(route: Route) => Child[]} */
function routePage(route) {
  const { traffic } = route;
  /** @type {(title: string, value: Element) => Element} */
  const tile = (title, value) => tag('div.tile', tag('p.quiet', title), value);
  return [
    tag('section.panel',
      tag('div.bar', tag('h2.title', routeTitle(route)), pill(route.admitted ? 'good' : 'bad', route.reason ?? 'Admitted')),
      tag('p.quiet', [served(route), route.termination, route.origin].filter(Boolean).join('  ·  ')),
      route.message && tag('p.verdict.bad', route.message),
      ...(route.warnings ?? []).map((warning) => tag('p.verdict.warn', warning))),
    traffic && tag('div.tiles',
      tile('Requests', figure(amount(traffic.rate), '/s')), tile('In flight', figure(amount(traffic.inFlight))),
      tile('Average response', figure(millis(traffic.responseMs))), tile('Requests so far', figure(amount(traffic.requests))),
      tile('Server errors so far', figure(amount(traffic.serverErrors)))),
    !traffic && route.policies && panel('Policies', policies(route)),
    traffic && tag('div.columns', panel('Policies', policies(route)), panel('Where new clients go', zoneShares(route))),
    traffic && panel('Pods', pods(route)),
    traffic && panel('Recent failures', failures(route)),
  ];
}

/** @type {(route: Route) => Element} */
const policies = (route) => facts((route.policies ?? []).map(({ name, text }) => [name, text]));

/** @type {(zone: string, share: number) => Element} */
const shareBar = (zone, share) =>
  tag('span', tag(`svg.share.${zoneTone(zone)}`, el('rect', { width: `${100 * share}%`, height: '100%' })), percent(share));

/** @type {(route: Route) => Element} */
function zoneShares({ zones, routerZone }) {
  return !zones ? tag('p.quiet', 'Nowhere: the route has no pod.') : facts(zones.map(({ name, pods, share }) => [
    zoneName(name), tag('span', shareBar(name, share), tag('span.quiet', ` · ${counted(pods, 'pod')}${name && name === routerZone ? ', local' : ''}`)),
  ]));
}

/** @type {(route: Route) => Element} */
function pods(route) {
  return !route.pods ? tag('p.quiet', 'None is ready.') : tag('div.table',
    table(['Pod', 'Address', 'Service', 'Zone', 'Health', 'Planned share', '>Requests/s', '>In flight', '>Response'], route.pods.map((pod) => [
      pod.name ?? '–', pod.address, pod.service, pod.zone ?? '–',
      [pod.health && pill(healthTone(pod.health), pod.health), pod.note && tag('span.quiet', ` ${pod.note}`)],
      shareBar(pod.zone ?? '', pod.share), amount(pod.traffic?.rate ?? 0), amount(pod.traffic?.inFlight ?? 0),
      pod.traffic?.responseMs ? millis(pod.traffic.responseMs) : '–',
    ])),
    !!route.morePods && tag('p.quiet', `And ${amount(route.morePods)} more.`));
}

/** @type {(route: Route) => Element} */
function failures(route) {
  return !route.failures ? tag('p.quiet', 'None.') : tag('ul', ...route.failures.map((f) => tag('li.event',
    tag('p', pill('bad', f.cause), ` ${f.count} × ${f.status ?? 'closed'} · ${f.request} from ${f.client}${f.pod ? ` to ${f.pod}` : ''}`),
    tag('span.quiet', ago(f.time)),
    f.detail && tag('code.detail', f.detail),
    tag('p.detail', `${f.meaning} ${f.fix ?? ''}`))));
}

/** @type {(report: Report) => Child[]} */
function explanation(report) {
  const { fails, route, certificate, others, head } = report;
  return [
    tag(`div.verdict.${fails ? 'bad' : 'good'}`, tag('strong', report.summary),
      ...[report.location && `Location: ${report.location}`, report.fix, ...(report.notes ?? [])].map((text) => text && tag('p', text))),
    tag('div.flowing',
      route && tag('div.stack', tag('h3', 'Route ', routeLink(route)), policies(route)),
      head && part('The pod receives', tag('pre', head.join('\n'))),
      route?.zones && part('Where new clients go', zoneShares(route)),
      certificate && part(certificate.default ? 'The default certificate' : "The host's own certificate", facts([
        ['names', certificate.names?.join(', ')], ['expires', certificate.notAfter.slice(0, 10)], ['ALPN', certificate.alpn?.join(', ')],
      ])),
      others && part('Routes that do not get it', tag('ul', ...others.map((other) =>
        tag('li.event', tag('p', routeLink(other), ` ${served(other)}`), tag('p.detail', other.why))))),
      route?.failures && part('Recent failures', failures(route))),
  ];
}

byId('explain').addEventListener('submit', async (event) => {
  event.preventDefault();
  show(byId('explanation'), ...await call('explain', fields(byId('explain'))).then(explanation, (error) => [tag('p.verdict.bad', reason(error))]));
  byId('explanation').scrollIntoView({ block: 'nearest' });
});
