// Turns the totals of successive overviews into rates.

import { sum } from './format.js';

/** @import {Overview} from './api.js' */

/**
 * What happened between two overviews.
 * @typedef {object} Step
 * @property {number} at The router's uptime at its end.
 * @property {number} requests Per second, as are errors and the zones' figures.
 * @property {number} errors
 * @property {number} unrouted The requests for which there was no route.
 * @property {number} connections
 * @property {number | undefined} p99 In milliseconds.
 * @property {Map<string, {rate: number, reasons: [string, number][]}>} zones
 * @property {number} sent To all zones.
 * @property {number | undefined} local The share that stayed, of those whose zone is known.
 */

/** How many seconds are kept. */
export const memory = 60;

/** @type {Overview[]} */
let overviews = [];

/** @type {Step[]} */
export const steps = [];

/** @param {Overview} now */
export function record(now) {
  const last = overviews.at(-1);
  if (last && (now.uptimeSeconds <= last.uptimeSeconds || now.uptimeSeconds > last.uptimeSeconds + memory || now.hostname !== last.hostname || now.requests < last.requests)) {
    overviews = []; // another process is answering, or the page has slept
    steps.length = 0;
  } else if (last) {
    // A percentile needs more requests than one second may have.
    steps.push({ ...between(last, now), p99: percentile(overviews[0], now, 0.99) });
  }
  overviews = [...overviews.slice(-4), now];
  while (steps.length > 1 && steps[1].at < now.uptimeSeconds - memory) steps.shift();
}

/** @type {(overview: Overview) => number} */
const unrouted = ({ causes }) => causes?.find(({ name }) => name === 'no_route')?.count ?? 0;

/** @type {(before: Overview, now: Overview) => Omit<Step, 'p99'>} */
function between(before, now) {
  const seconds = now.uptimeSeconds - before.uptimeSeconds;
  /** @type {Step['zones']} */
  const zones = new Map();
  for (const zone of now.zones ?? []) {
    const old = before.zones?.find(({ name }) => name === zone.name)?.sent ?? {};
    /** @type {[string, number][]} */
    const reasons = Object.entries(zone.sent).map(([why, n]) => [why, (n - (old[why] ?? 0)) / seconds]);
    zones.set(zone.name, {
      rate: sum(reasons.map(([, rate]) => rate)),
      reasons: reasons.filter(([, rate]) => rate > 0).sort((a, b) => b[1] - a[1]),
    });
  }
  const known = [...zones.values()].flatMap(({ reasons }) => reasons).filter(([why]) => why !== 'unknown_zone');
  const local = sum(known.filter(([why]) => why === 'local').map(([, rate]) => rate));
  return {
    at: now.uptimeSeconds,
    requests: (now.requests - before.requests) / seconds,
    errors: (now.serverErrors - before.serverErrors) / seconds,
    unrouted: (unrouted(now) - unrouted(before)) / seconds,
    connections: now.connections,
    zones,
    sent: sum([...zones.values()].map(({ rate }) => rate)),
    local: known.length ? local / sum(known.map(([, rate]) => rate)) : undefined,
  };
}

/**
 * Interpolates within a bucket, as Prometheus does.
 * @type {(before: Overview, now: Overview, rank: number) => number | undefined}
 */
function percentile(before, now, rank) {
  const counts = now.durationCounts.map((n, i) => n - before.durationCounts[i]);
  let left = rank * sum(counts);
  for (const [i, n] of counts.entries()) {
    if (n > 0 && left <= n) {
      const low = now.durationBoundsMs[i - 1] ?? 0;
      return low + ((now.durationBoundsMs[i] ?? low) - low) * (left / n);
    }
    left -= n;
  }
  return undefined;
}

/**
 * Returns the points of a curve in a box of 100 by 100, whose right edge is now.
 * @type {(value: (step: Step) => number, top: number) => string[]}
 */
export function points(value, top) {
  const now = steps.at(-1)?.at ?? 0;
  // A page that was just opened stretches what it has.
  const width = Math.min(memory, Math.max(1, now - (steps[0]?.at ?? 0)));
  return steps.map((step) => `${(100 - (100 * (now - step.at)) / width).toFixed(2)},${(100 - (90 * value(step)) / (top || 1)).toFixed(2)}`);
}
