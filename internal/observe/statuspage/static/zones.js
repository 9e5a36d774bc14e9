// The picture of the zones: the router, a stream to each zone, and its pods.

import { byId, el, figure, pill, show, tag } from './dom.js';
import { amount, counted, healthTone, percent, sum, zoneName, zoneTone } from './format.js';
import { points, steps } from './rates.js';

/** @import {Overview, Zone} from './api.js' */

/** @type {Record<string, string>} */
const reasons = {
  local: 'stays in the zone',
  unknown_zone: 'a zone is unknown',
  cookie: 'sticky cookies',
  source: 'balanced by source',
  policy_off: 'zone policy is off',
  capacity: 'too few local pods',
  no_local_pod: 'no local pod is usable',
  failover: 'retried or diverted here',
  slow_zone: 'local pods are slow',
  yardstick: 'yardstick',
};

/** The most squares that a zone's pods are drawn as. */
const maxSquares = 12;

/** @param {Overview} overview */
export function showZones(overview) {
  byId('map').hidden = !hasZones(overview);
  if (byId('map').hidden) return;
  const zones = (overview.zones ?? []).filter((zone, _, all) => all.length === 1 || matters(zone));
  const step = steps.at(-1);
  const shares = zones.map(({ name }) => (step?.sent ? (step.zones.get(name)?.rate ?? 0) / step.sent : 0));
  show(byId('zones'), ...zones.map((zone, i) => card(overview, zone, shares[i])), !zones.length && tag('li.empty', 'No route has a pod.'));
  show(byId('origin'), tag('p.quiet', 'This router'), figure(step ? amount(step.sent) : '–', '/s'),
    overview.zone ? pill(zoneTone(overview.zone), zoneName(overview.zone)) : pill('', 'Zone unknown'));
  if (byId('streams').clientWidth) showStreams(zones, shares);
  showHistory(zones);
}

/** @type {(overview: Overview) => boolean} */
export const hasZones = ({ zones }) => !!zones?.some(({ name }) => name);

/** @type {(zone: Zone) => boolean} */
export const isLost = (zone) => Object.keys(zone.pods).length > 0 && Object.keys(zone.pods).every((health) => healthTone(health) === 'bad');

/**
 * Stray pods without a zone, and a zone that has none left, are drawn only while they get traffic.
 * @type {(zone: Zone) => boolean}
 */
const matters = ({ name, pods }) => (name !== '' && Object.keys(pods).length > 0) || steps.some(({ zones }) => zones.get(name)?.rate);

/** @type {(zone: Zone) => string} */
function toneOf(zone) {
  const own = zoneTone(zone.name); // asked for first, so that a lost zone keeps its place
  return isLost(zone) ? 'bad' : own;
}

/** @type {(overview: Overview, zone: Zone, share: number) => Element} */
function card(overview, zone, share) {
  const now = steps.at(-1)?.zones.get(zone.name);
  const why = isLost(zone) ? 'tried as a last resort' : now?.reasons.slice(0, 2).map(([name]) => reasons[name] ?? name).join(', ');
  return el(`li.zone.${toneOf(zone)}`, { 'data-zone': zone.name },
    tag('p', tag('strong', zoneName(zone.name)), isLost(zone) ? pill('bad', 'lost') : zone.name !== '' && zone.name === overview.zone && pill('', 'local')),
    figure(percent(share)),
    pods(zone),
    tag('span.faults', ...(overview.demo ? buttons(zone) : [])),
    tag('p.why', now?.rate ? `${amount(now.rate)}/s · ${why}` : 'No traffic'));
}

/** @type {(zone: Zone) => Element[]} */
function buttons({ name, failed }) {
  /** @type {(fault: string, label: string, title: string) => Element} */
  const button = (fault, label, title) => el('button', { type: 'button', 'data-fault': fault, title }, label);
  return failed ? [button('restore', `Restore zone ${name}`, 'Its pods are well again')] : [
    button('fail', `Fail zone ${name}`, 'Its pods stop'),
    button('503', '503', 'Its pods answer 503'),
    button('hang', 'Hang', 'Its pods accept requests and never answer'),
  ];
}

/** @type {(zone: Zone) => Element} */
function pods(zone) {
  const states = Object.entries(zone.pods).sort(([a], [b]) => Number(b === 'up') - Number(a === 'up'));
  const total = sum(states.map(([, n]) => n));
  const scale = Math.min(1, maxSquares / total);
  const squares = states.flatMap(([health, n]) => Array.from({ length: Math.max(1, Math.round(n * scale)) }, () => tag(`span.pod.${healthTone(health)}`)));
  const words = states.length === 1
    ? `${counted(total, 'pod')} ${states[0][0]}`
    : states.map(([health, n]) => `${amount(n)} ${health}`).join(', ');
  return tag('p.pods', ...squares, tag('span.quiet', words || 'No pods'));
}

/** @type {(zones: Zone[], shares: number[]) => void} */
function showStreams(zones, shares) {
  const box = byId('streams').getBoundingClientRect();
  byId('streams').setAttribute('viewBox', `0 0 ${box.width} ${box.height}`);
  const full = 0.62 * byId('origin').offsetHeight;
  let top = (box.height - full * sum(shares)) / 2;
  show(byId('streams'), ...zones.map((zone, i) => {
    const card = byId('zones').children[i].getBoundingClientRect();
    const width = full * shares[i];
    const from = top + width / 2;
    const to = card.top + card.height / 2 - box.top;
    top += width;
    /** @type {(offset: number) => string} */
    const curve = (offset) => `M0,${from + offset} C${box.width / 2},${from + offset} ${box.width / 2},${to + offset} ${box.width},${to + offset}`;
    const lanes = Math.ceil(width / 14);
    return tag(`g.${toneOf(zone)}`,
      el(width ? 'path.band' : 'path.band.idle', { d: curve(0), 'stroke-width': Math.max(1.5, width) }),
      // Each pattern is 240 long, as the animation is.
      ...Array.from({ length: lanes }, (_, lane) => {
        const [a, b] = [20 + ((lane * 37 + i * 11) % 60), 45 + ((lane * 23) % 35)];
        const pattern = shares[i] < 0.05 ? '0 240' : `0 ${a} 0 ${b} 0 ${110 - a} 0 ${130 - b}`;
        return el('path.dots', { d: curve((width * 0.85 * (lane + 0.5 - lanes / 2)) / lanes), 'stroke-dasharray': pattern, pathLength: box.width + 17 * lane });
      }));
  }));
}

/** @param {Zone[]} zones */
function showHistory(zones) {
  const top = Math.max(...steps.map(({ sent }) => sent));
  /** @type {(from: number) => string[]} */
  const stacked = (from) => points((step) => sum(zones.slice(from).map(({ name }) => step.zones.get(name)?.rate ?? 0)), top);
  show(byId('history'), ...zones.map(({ name }, i) =>
    steps.length > 1 && el(`path.${zoneTone(name)}`, { d: `M${[...stacked(i + 1), ...stacked(i).reverse()].join(' ')}Z` })));
}
