// The router's API. The Go types of the same names say what each field means.

/**
 * @typedef {{severity: string, code: string, fails?: boolean, origin?: string, message: string}} Finding
 * @typedef {{default: boolean, names: string[] | null, issuer?: string, notBefore: string, notAfter: string, alpn?: string[]}} Certificate
 * @typedef {{meaning: string, fix?: string}} Advice
 * @typedef {Advice & {time: string, cause: string, count: number, status?: number, client: string,
 *   request: string, pod?: string, detail?: string}} Failure
 * @typedef {{name: string, pods: Record<string, number>, sent: Record<string, number>, failed: boolean}} Zone
 * @typedef {{time: string, pod: string, zone: string, to: string, why: string}} Failover
 * @typedef {{name: string, hostname: string, uptimeSeconds: number, unready: string, staleSeconds: number, cutOff: boolean,
 *   demo: boolean, connections: number, requests: number, serverErrors: number, durationCounts: number[], durationBoundsMs: number[],
 *   findings: Finding[] | null, findingCount: number, zone: string, zones: Zone[] | null, failovers: Failover[] | null,
 *   causes: (Advice & {name: string, count: number})[] | null, unrouted: Failure[] | null}} Overview
 *
 * @typedef {{kind?: string, namespace: string, name: string, host: string, moreHosts?: string[], path?: string, termination: string}} Name
 * @typedef {{rate: number, inFlight: number, requests: number, serverErrors: number, responseMs: number}} Traffic
 * @typedef {Name & {reason: string, warnings: number, pods: number, podsUp: number, podsUntried: number,
 *   traffic: Traffic | null, worst?: Finding}} RouteRow
 * @typedef {{total: number, found: number, refused: number, routes: RouteRow[]}} RouteList
 * @typedef {{name?: string, address: string, service: string, zone?: string, share: number, health?: string,
 *   note?: string, traffic?: Traffic}} Pod
 * @typedef {Name & {origin?: string, admitted: boolean, reason?: string, message?: string, findings?: Finding[], certificates?: Certificate[],
 *   policies?: {name: string, text: string}[], routerZone?: string, zones?: {name: string, pods: number, share: number}[],
 *   pods?: Pod[], morePods?: number, traffic?: Traffic, failures?: Failure[]}} Route
 * @typedef {{request: string, client: string, fails: boolean, uncertain?: boolean, findings?: Finding[], location?: string, summary: string,
 *   fix?: string, notes?: string[], route?: Route, others?: (Name & {why: string})[], head?: string[],
 *   certificate?: Certificate}} Report
 *
 * @typedef {{overview: Overview, routes: RouteList, route: Route, explain: Report, demo: string[]}} Answers
 */

/**
 * Throws an Error that says why there is no answer.
 * @template {keyof Answers} Call
 * @param {Call} name
 * @param {Record<string, string>} parameters
 * @returns {Promise<Answers[Call]>}
 */
export async function call(name, parameters = {}) {
  // Relative to the page, which may be behind a proxy, but without any password in its URL.
  const url = new URL(`api/${name}?${new URLSearchParams(parameters)}`, location.origin + location.pathname);
  /** @type {() => never} */
  const silent = () => { throw new Error('No answer from the router.'); }; // Each browser has words of its own.
  const response = await fetch(url, { method: name === 'demo' ? 'POST' : 'GET', signal: AbortSignal.timeout(8000) }).catch(silent);
  if (response.ok) return response.json().catch(silent);
  const { status } = response;
  if (status === 401 || status === 403) throw new Error('The router no longer accepts your password or token.');
  if (status >= 500) throw new Error(`No answer from the router (status ${status}).`);
  throw new Error((await response.text()).trim());
}

/** @type {(error: unknown) => string} */
export const reason = (error) => (error instanceof Error ? error.message : String(error));
