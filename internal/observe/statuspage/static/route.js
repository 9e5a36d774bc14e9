// One route's page, and the explanation of one request.

import { address, overviewHash, setAddress, valuesOf } from './address.js';
import { call, reason } from './api.js';
import { byId, el, facts, figure, findingBox, findingTone, pill, show, table, tag } from './dom.js';
import { ago, amount, counted, healthTone, millis, percent, zoneName, zoneTone } from './format.js';
import { routeLink, routeTitle, served } from './routes.js';

/** @import {Certificate, Report, Route} from './api.js' */
/** @import {Child} from './dom.js' */

const back = () => el('a.wide', { href: overviewHash }, '← Overview');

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
      tag('div.bar', tag('h2.title', routeTitle(route)), standing(route)),
      tag('p.quiet', [served(route), route.termination, route.origin].filter(Boolean).join('  ·  ')),
      ...(route.findings ?? []).map(findingBox)),
    traffic && tag('div.tiles',
      tile('Requests', figure(amount(traffic.rate), '/s')), tile('In flight', figure(amount(traffic.inFlight))),
      tile('Average response', figure(traffic.responseMs ? millis(traffic.responseMs) : '–')), tile('Requests so far', figure(amount(traffic.requests))),
      tile('Server errors so far', figure(amount(traffic.serverErrors)))),
    !traffic && route.policies && panel('Policies', policies(route)),
    traffic && tag('div.columns', panel('Policies', policies(route)), zoned(route) && panel('Where new clients go', zoneShares(route))),
    ...(route.certificates ?? []).map((c) => panel(certificateTitle(c), certificateFacts(c))),
    traffic && panel('Pods', pods(route)),
    traffic && panel('Recent failures', failures(route)),
  ];
}

/** @type {(route: Route) => Element} */
function standing({ reason, findings = [] }) {
  if (reason) return pill('bad', reason);
  if (findings.some(({ fails }) => fails)) return pill('bad', 'Admitted, but failing');
  if (findings.some(({ code }) => code === 'EditRefused')) return pill('warn', 'The last good version is serving');
  return findings.some(findingTone) ? pill('warn', 'Admitted, with problems') : pill('good', 'Admitted');
}

/** @type {(route: Route) => boolean} */
const zoned = ({ zones }) => !!zones?.some(({ name }) => name);

/** @type {(certificate: Certificate) => string} */
const certificateTitle = (certificate) => (certificate.default ? 'The default certificate' : "The host's own certificate");

/** @type {(certificate: Certificate) => Element} */
const certificateFacts = ({ names, issuer, notBefore, notAfter, alpn }) => facts([
  ['names', names?.join(', ')], ['issuer', issuer], ['valid from', notBefore.slice(0, 10)], ['expires', notAfter.slice(0, 10)], ['ALPN', alpn?.join(', ')],
]);

/** @type {(route: Route) => Element} */
const policies = (route) => facts((route.policies ?? []).map(({ name, text }) => [name, text]));

/** @type {(zone: string, share: number) => Element} */
const shareBar = (zone, share) =>
  tag('span', tag(`svg.share.${zoneTone(zone)}`, el('rect', { width: `${100 * share}%`, height: '100%' })), percent(share));

/** @type {(route: Route) => Element} */
function zoneShares({ zones, routerZone }) {
  return facts((zones ?? []).map(({ name, pods, share }) => [
    zoneName(name), tag('span', shareBar(name, share), tag('span.quiet', ` · ${counted(pods, 'pod')}${name && name === routerZone ? ', local' : ''}`)),
  ]));
}

/** @type {(route: Route) => Element} */
function pods(route) {
  return !route.pods ? tag('p.quiet', 'None is ready.') : tag('div.table',
    table(['Pod', 'Address', 'Service', 'Zone', 'Health', 'Planned share', '>Requests/s', '>In flight', '>Response'], route.pods.map((pod) => [
      pod.name ?? '–', pod.address, pod.service, pod.zone ?? '–',
      [pod.health && pill(healthTone(pod.health), pod.health), pod.note && tag('span.quiet.note', ` ${pod.note}`)],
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
  const { fails, uncertain, route, certificate, others, head } = report;
  return [
    tag(`div.verdict.${fails ? 'bad' : uncertain ? 'warn' : 'good'}`, tag('strong', report.summary),
      ...[report.location && `Location: ${report.location}`, report.fix, ...(report.notes ?? [])].map((text) => text && tag('p', text))),
    ...[...(report.findings ?? []), ...(route?.findings ?? []).filter(({ message }) => !report.summary.includes(message))].map(findingBox),
    tag('div.flowing',
      route && tag('div.stack', tag('h3', 'Route ', routeLink(route)), policies(route)),
      head && part('The pod receives', tag('pre', head.join('\n'))),
      route && zoned(route) && part('Where new clients go', zoneShares(route)),
      certificate && part(certificateTitle(certificate), certificateFacts(certificate)),
      others && part('Routes that do not get it', tag('ul', ...others.map((other) =>
        tag('li.event', tag('p', routeLink(other), ` ${served(other)}`), tag('p.detail', other.why))))),
      route?.failures && part('Recent failures', failures(route))),
  ];
}

const invitation = [...byId('explanation').childNodes].map((node) => node.cloneNode(true));

/** @returns {Promise<void>} */
export async function refreshExplanation() {
  const asked = valuesOf(byId('explain'));
  const parameters = Object.fromEntries(Object.entries(asked).filter(([, value]) => value));
  const content = asked.url
    ? await call('explain', parameters).then(explanation, (error) => [tag('p.verdict.bad', reason(error))])
    : invitation.map((node) => node.cloneNode(true));
  if ((address().parameters.get('url') ?? '') === asked.url) show(byId('explanation'), ...content);
}

byId('explain').addEventListener('submit', async (event) => {
  event.preventDefault();
  // A header may be a credential, which has no place in an address or a history.
  setAddress({ ...valuesOf(byId('explain')), header: '' }, true);
  await refreshExplanation();
  byId('explanation').scrollIntoView({ block: 'nearest' });
});
