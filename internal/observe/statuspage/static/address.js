// The page's state lives in its address, so that a view can be shared and Back returns to it:
//
//   #/?q=shop&problems=true&offset=25&url=https://shop.test/    the overview
//   #/route?namespace=default&name=shop                         one route
//
// The place and the focus are nobody else's business, and go in the history entry.

import { byId } from './dom.js';

/** @returns {{page: string, parameters: URLSearchParams}} */
export function address() {
  const [page, ...query] = location.hash.slice(2).split('?');
  return { page, parameters: new URLSearchParams(query.join('?')) };
}

/** The overview as it was last seen, for the link back to it. */
export let overviewHash = '#/';

/**
 * Sets parameters of the overview, and removes the empty ones.
 * @param {Record<string, string>} changes
 * @param {boolean} [step] Whether Back should undo it.
 */
export function setAddress(changes, step) {
  const { parameters } = address();
  for (const [name, value] of Object.entries(changes)) {
    if (value) parameters.set(name, value);
    else parameters.delete(name);
  }
  const hash = parameters.size ? `#/?${parameters}` : '#/';
  if (step && hash !== location.hash) {
    notePlace();
    history.pushState(null, '', hash);
  } else {
    history.replaceState(history.state, '', hash);
  }
  overviewHash = hash;
}

/** @type {(form: HTMLElement) => (HTMLInputElement | HTMLSelectElement)[]} */
const controls = (form) => /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll('[name]')]);

/**
 * Returns every field of a form, with an empty value for one that is as at first.
 * @type {(form: HTMLElement) => Record<string, string>}
 */
export const valuesOf = (form) => Object.fromEntries(controls(form).map((c) =>
  [c.name, c instanceof HTMLInputElement && c.type === 'checkbox' && !c.checked ? '' : c.value]));

/** Gives the overview's forms the values of the address. */
export function fillForms() {
  const { parameters } = address();
  for (const c of controls(byId('overview'))) {
    if (c instanceof HTMLInputElement && c.type === 'checkbox') c.checked = parameters.has(c.name);
    else if (c.name !== 'header') c.value = parameters.get(c.name) ?? '';
  }
  overviewHash = location.hash || '#/';
}

/** @type {(node: Element | null) => string} */
function selectorOf(node) {
  const within = node?.parentElement?.closest('[id]');
  const attribute = ['href', 'name'].find((name) => node?.hasAttribute(name));
  if (node?.id) return `#${node.id}`;
  return node && within && attribute ? `#${within.id} [${attribute}="${CSS.escape(node.getAttribute(attribute) ?? '')}"]` : '';
}

/**
 * Is called just before the history entry is left.
 * @param {Element | null} [focus]
 */
export function notePlace(focus = document.activeElement) {
  history.replaceState({ top: scrollY, focus: selectorOf(focus) }, '');
}

/** @returns {boolean} Whether the entry had been visited. */
export function restorePlace() {
  const { top, focus } = history.state ?? {};
  const node = focus && document.querySelector(focus);
  if (node instanceof HTMLElement) node.focus({ preventScroll: true });
  if (top !== undefined) scrollTo(0, top);
  return top !== undefined;
}

history.scrollRestoration = 'manual'; // The browser would do it before the rows are there.
addEventListener('click', ({ target }) => {
  const link = target instanceof Element && target.closest('a[href^="#"]');
  if (link) notePlace(link);
});
addEventListener('pagehide', () => notePlace());
