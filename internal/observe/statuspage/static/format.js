// Numbers, times and colours, as the page writes them.

const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

/** @type {(n: number) => string} */
export const amount = (n) => (n > 0 && n < 0.5 ? '<1' : n < 1e4 ? Math.round(n).toLocaleString('en') : short.format(n));

/** @type {(n: number, noun: string) => string} */
export const counted = (n, noun) => `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;

/**
 * Never rounds a few to none, or nearly all to all.
 * @type {(share: number) => string}
 */
export function percent(share) {
  if (share > 0 && share < 0.01) return '<1%';
  return share > 0.99 && share < 0.99999 ? '>99%' : `${Math.round(100 * share)}%`;
}

/** @type {(ms: number) => string} */
export const millis = (ms) => (ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${ms.toFixed(ms < 10 ? 1 : 0)} ms`);

/** @type {(seconds: number) => string} */
export function span(seconds) {
  /** @type {[number, string][]} */
  const units = [[86400, 'd'], [3600, 'h'], [60, 'min']];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, 's'];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit}`;
}

/** @type {(time: string) => string} */
export const ago = (time) => `${span((Date.now() - Date.parse(time)) / 1000)} ago`;

/** @type {(values: number[]) => number} */
export const sum = (values) => values.reduce((a, b) => a + b, 0);

/** @type {(health: string) => string} */
export const healthTone = (health) => (health === 'up' ? 'good' : health === 'untried' ? 'unknown' : ['suspect', 'busy'].includes(health) ? 'warn' : 'bad');

/** @type {string[]} */
const zonesSeen = [];

/**
 * A zone keeps its colour for as long as the page is open.
 * @type {(zone: string) => string}
 */
export function zoneTone(zone) {
  if (!zonesSeen.includes(zone)) zonesSeen.push(zone);
  return `z${zonesSeen.indexOf(zone) % 6}`;
}

/** @type {(zone: string) => string} */
export const zoneName = (zone) => (!zone ? 'No zone' : zone.length < 3 ? `Zone ${zone}` : zone);
