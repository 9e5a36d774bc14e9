// Building and updating the page. Strings only ever become text nodes.

/** @typedef {Node | string | false | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

const svgTags = new Set(['svg', 'path', 'rect', 'g']);

/**
 * @param {string} spec A tag and its classes, as in "p.quiet".
 * @param {Attributes} attributes
 * @param {...Child} children
 * @returns {Element}
 */
export function el(spec, attributes = {}, ...children) {
  const [tag, ...classes] = spec.split('.');
  const node = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) node.setAttribute(name, String(value));
  }
  node.append(...children.flatMap((child) => child || []));
  return node;
}

/** @type {(spec: string, ...children: Child[]) => Element} */
export const tag = (spec, ...children) => el(spec, {}, ...children);

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Gives parent these children by editing those that it has, so that focus,
 * selection and animations outlive each refresh.
 * @param {Element} parent
 * @param {...Child} children
 */
export function show(parent, ...children) {
  const wanted = children.flatMap((child) => (typeof child === 'string' ? new Text(child) : child || []));
  wanted.forEach((next, i) => {
    const old = parent.childNodes[i];
    if (!old) {
      parent.append(next);
    } else if (old.nodeName !== next.nodeName) {
      old.replaceWith(next);
    } else if (old instanceof Element && next instanceof Element) {
      for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      show(old, ...next.childNodes);
    } else if (old.nodeValue !== next.nodeValue) {
      old.nodeValue = next.nodeValue;
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @type {(tone: string, text: string) => Element} */
export const pill = (tone, text) => tag(`span.pill.${tone}`, text);

/** @type {(value: string, unit?: string) => Element} */
export const figure = (value, unit) => tag('p.figure', value, unit && tag('small', unit));

/**
 * @param {string[]} titles One that starts with ">" heads a column of numbers.
 * @param {(Child | Child[])[][]} rows
 * @returns {Element}
 */
export function table(titles, rows) {
  const align = titles.map((title) => (title.startsWith('>') ? 'number' : ''));
  return tag('table',
    tag('thead', tag('tr', ...titles.map((title, i) => tag(`th.${align[i]}`, title.replace('>', ''))))),
    tag('tbody', ...rows.map((row) => tag('tr', ...row.map((cell, i) =>
      el(`td.${align[i]}`, { 'data-title': titles[i].replace('>', '') }, ...[cell].flat()))))));
}

/** @type {(pairs: [string, Child][]) => Element} */
export const facts = (pairs) => tag('dl', ...pairs.flatMap(([name, value]) => (value ? [tag('dt', name), tag('dd', value)] : [])));

/**
 * Lets a name wrap after a dot or a slash, and not within a word.
 * @type {(text: string) => Child[]}
 */
export const breakable = (text) => text.split(/(?<=[./])/).flatMap((part, i) => [i > 0 && tag('wbr'), part]);

/** @type {(finding: import('./api.js').Finding) => string} */
export const findingTone = ({ severity, fails }) => (fails || severity === 'error' ? 'bad' : severity === 'warning' ? 'warn' : '');

/** @type {(finding: import('./api.js').Finding) => Element} */
export const findingBox = (finding) =>
  tag(`p.verdict.${findingTone(finding)}`, tag('strong', finding.code), ' ', finding.origin && tag('code', `${finding.origin} `), finding.message);
