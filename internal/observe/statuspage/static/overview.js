// The router as a whole: its state, the figures along the top, and what went wrong.

import { byId, el, figure, findingBox, findingTone, pill, show, tag } from './dom.js';
import { ago, amount, counted, healthTone, millis, percent, span, sum, zoneName } from './format.js';
import { points, steps } from './rates.js';
import { hasZones, isLost } from './zones.js';

/** @import {Failover, Overview} from './api.js' */
/** @import {Step} from './rates.js' */

/** @param {Overview} overview */
export function showState(overview) {
  show(byId('identity'), [overview.demo ? 'demo' : overview.name, overview.hostname, `up ${span(overview.uptimeSeconds)}`].filter(Boolean).join('  ·  '));
  const failing = whyTrafficFails(overview);
  const worst = overview.findings?.find(({ code }) => code === 'EditRefused') ?? overview.findings?.[0];
  const troubles = [
    failing && pill('bad', `Traffic fails: ${failing}`),
    overview.cutOff && pill('bad', 'Cut off from most pods'),
    overview.unready && pill('warn', `Not ready: ${overview.unready}`),
    overview.staleSeconds > 0 && pill('warn', 'The watch of the cluster is broken'),
    worst && pill(findingTone(worst), worst.code === 'EditRefused' ? 'The last good version is serving' : `${counted(overview.findingCount, 'problem')} in its files`),
  ].filter(Boolean);
  show(byId('state'), ...troubles, !troubles.length && pill('good', 'Ready'));
}

/**
 * Requests without a route are left out, since scanners send them to any router.
 * @type {(overview: Overview) => string}
 */
function whyTrafficFails({ zones }) {
  const withPods = (zones ?? []).filter(({ pods }) => Object.keys(pods).length);
  if (withPods.length && withPods.every(isLost)) return 'no pod is up';
  const named = withPods.filter(({ name }) => name);
  if (named.length && named.every(isLost)) return 'every zone is lost';
  const latest = steps.slice(-3);
  const errors = sum(latest.map((s) => s.errors - s.unrouted));
  return errors >= 3 && errors > sum(latest.map((s) => s.requests - s.unrouted)) / 2 ? 'most requests get a server error' : '';
}

/** @param {Overview} overview */
export function showOverview(overview) {
  const failing = (steps.at(-1)?.errors ?? 0) > 0;
  show(byId('tiles'),
    tile('z0', 'Requests', (s) => s.requests, (n) => figure(amount(n), '/s')),
    hasZones(overview) && tile('z1', 'Kept in zone', (s) => (whyTrafficFails(overview) ? undefined : s.local), (n) => figure(percent(n)), 1),
    tile('z2', 'Latency, 99th percentile', (s) => s.p99, (n) => figure(millis(n).split(' ')[0], millis(n).split(' ')[1])),
    tile(failing ? 'bad' : '', 'Server errors', (s) => (s.requests ? s.errors / s.requests : 0), (n) => figure(percent(n))),
    tile('', 'Client connections', (s) => s.connections, (n) => figure(amount(n))));

  const { findings, findingCount } = overview;
  byId('input').hidden = !findings?.length;
  show(byId('input'), tag('h2', "Problems in the router's files"), ...(findings ?? []).map(findingBox),
    !!findings && findingCount > findings.length && tag('p.quiet', `And ${amount(findingCount - findings.length)} more, which "zonerouter check" lists.`));

  const failovers = grouped(overview.failovers ?? []);
  show(byId('failovers'), failovers.length ? tag('ul', ...failovers.map(failover)) : tag('p.empty', 'No pod has been taken out.'));

  const none = overview.serverErrors ? `None at the router. Pods have answered ${counted(overview.serverErrors, 'request')} with a 5xx.` : 'No request has failed.';
  const causes = [...(overview.causes ?? [])].sort((a, b) => b.count - a.count);
  show(byId('causes'), !causes.length ? tag('p.empty', none) : tag('ul', ...causes.map((cause) =>
    el('li.event', { title: cause.fix }, tag('code', cause.name), tag('strong', amount(cause.count)),
      tag('p.detail', cause.meaning, cause.name === 'no_route' && !!overview.unrouted && ` Lately: ${overview.unrouted[0].request}`)))));
}

/**
 * @param {string} tone
 * @param {string} title
 * @param {(step: Step) => number | undefined} value
 * @param {(value: number) => Element} write
 * @param {number} [top] The value at the top of the curve, if not the largest.
 * @returns {Element}
 */
function tile(tone, title, value, write, top) {
  const step = steps.at(-1);
  const now = step && value(step);
  const curve = points((s) => value(s) ?? 0, top ?? Math.max(...steps.map((s) => value(s) ?? 0))).join(' ');
  return tag(`div.tile.${tone}`, tag('p.quiet', title), now === undefined ? figure('–') : write(now),
    el('svg', { viewBox: '0 0 100 102', preserveAspectRatio: 'none', 'aria-hidden': true },
      steps.length > 1 && el('path.area', { d: `M${curve} V102 H0Z` }),
      steps.length > 1 && el('path.curve', { d: `M${curve}` })));
}

/**
 * A lost zone is one event, however many pods it has and however many steps each takes.
 * @type {(failovers: Failover[]) => Failover[][]}
 */
function grouped(failovers) {
  /** @type {Failover[][]} */
  const groups = [];
  for (const f of failovers) {
    const group = groups.findLast(([{ zone }]) => zone === f.zone);
    if (group && (group[0].to === 'up') === (f.to === 'up') && Date.parse(group[0].time) - Date.parse(f.time) < 10e3) {
      group.push(f);
    } else {
      groups.push([f]);
    }
  }
  return groups;
}

/** @type {(group: Failover[]) => Element} */
function failover(group) {
  const [{ zone, to, time, why }] = group;
  const pods = [...new Set(group.map(({ pod }) => pod))].sort();
  const more = pods.length > 3 ? ` and ${pods.length - 3} more` : '';
  return tag('li.event',
    tag('p', zone && tag('strong', zoneName(zone)), zone && ' · ', `${counted(pods.length, 'pod')} `, pill(healthTone(to), to === 'up' ? 'back' : to)),
    el('time.quiet', { datetime: time, title: new Date(time).toLocaleString() }, ago(time)),
    tag('p.detail', pods.slice(0, 3).join(', ') + more),
    why && tag('p.detail', why));
}
