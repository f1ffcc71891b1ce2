// @ts-check
// Keeps the page live. An update changes the page in place, and leaves alone what the person is using.

import { dropSentDraft, editsOf, restoreDrafts } from "./drafts.js";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const CONTROLS = ":is(a, button, summary, input, select, textarea)";
/** @type {EventSource | undefined} */
let stream;
let stale = false;
let reading = false;
/**
 * What the last update left as it was, because it was in use.
 * @type {Element[]}
 */
let heldBack = [];

/** @type {() => Element | null} */
const pointedAt = () => main.querySelector(`${CONTROLS}:hover`);
/** @type {() => Element | null} */
const focused = () => main.querySelector(`${CONTROLS}:focus`);

/**
 * Whether it is unfolded or edited, or has the pointer or the focus on one of its controls.
 * @param {Node} node
 * @returns {node is Element}
 */
function isInUse(node) {
  if (!(node instanceof Element)) return false;
  const forms = node instanceof HTMLFormElement ? [node] : [...node.querySelectorAll("form")];
  const isBusy = forms.some((form) => form.parentElement?.matches("details[open]") || editsOf(form).length > 0);
  return isBusy || node.contains(pointedAt()) || node.contains(focused());
}

/**
 * Nodes with the same key are the same thing at two times. Those with no `data-key` pair up in order.
 * @param {Node} node
 * @returns {string}
 */
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.getAttribute("data-key") ?? node.getAttribute("name") ?? node.classList[0]}`;
}

/**
 * @param {Node} shown
 * @param {Node} fresh
 * @returns {void}
 */
function update(shown, fresh) {
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
  } else if (shown instanceof HTMLFormElement && isInUse(shown)) {
    // It keeps the version that it was drawn at, so that sending it shows what has changed since.
    heldBack.push(shown);
  } else {
    const names = new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()]);
    for (const name of [...names].filter((each) => each !== "open" && each !== "style")) {
      const value = fresh.getAttribute(name);
      if (value === null) shown.removeAttribute(name);
      else if (value !== shown.getAttribute(name)) shown.setAttribute(name, value);
    }
    updateChildren(shown, fresh);
  }
}

/**
 * @param {Element} parent
 * @param {Element} fresh
 * @returns {void}
 */
function updateChildren(parent, fresh) {
  const spare = Map.groupBy(parent.childNodes, keyOf);
  const wanted = Array.from(fresh.childNodes, (node) => {
    const twin = spare.get(keyOf(node))?.shift();
    if (twin) update(twin, node);
    return twin ?? node;
  });
  // In a row of buttons that is pointed at, none may slide under the pointer.
  const isFixed = parent.matches(".actions") && parent.contains(pointedAt());
  const gone = [...spare.values()].flat();
  for (const node of gone) {
    if (node instanceof Element && (isFixed || isInUse(node))) {
      node.classList.add("gone");
      heldBack.push(isFixed ? parent : node);
    } else {
      node.remove();
    }
  }
  if (isFixed) return parent.append(...wanted.filter((node) => node.parentNode !== parent));
  /** @type {Node | null} */
  let place = parent.firstChild;
  for (const node of wanted) {
    while (place && gone.includes(/** @type {ChildNode} */ (place))) place = place.nextSibling;
    // Moving a node would take the focus from it, so the others move round it.
    if (node === place || node.contains(document.activeElement)) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/**
 * Scrolls so that what the person is about to use stays where it is, with padding if the page is too short for that.
 * @param {() => void} change
 * @returns {void}
 */
function keepingStill(change) {
  const anchor = pointedAt() ?? focused() ?? main.querySelector("article:hover");
  const top = anchor?.getBoundingClientRect().top ?? 0;
  const isInView = anchor && top > 0 && top < innerHeight;
  change();
  main.style.paddingTop = main.style.minHeight = "";
  if (!isInView || !anchor.isConnected) return;
  const wanted = scrollY + anchor.getBoundingClientRect().top - top;
  if (wanted < 0) main.style.paddingTop = `${parseFloat(getComputedStyle(main).paddingTop) - wanted}px`;
  else main.style.minHeight = `${wanted + innerHeight - main.offsetTop}px`;
  scrollTo(scrollX, Math.max(0, wanted));
}

/**
 * @param {boolean} isConnected
 * @returns {void}
 */
function showConnection(isConnected) {
  /** @type {HTMLElement} */ (document.getElementById("offline")).hidden = isConnected;
}

/** @returns {Promise<void>} */
async function refresh() {
  stale ||= heldBack.some((element) => !isInUse(element));
  if (!stale || reading || document.hidden) return;
  stale = false;
  reading = true;
  try {
    const response = await fetch(main.dataset.task ? `/board/tasks/${main.dataset.task}${location.search}` : location.href);
    if (response.redirected) return location.assign(response.url);
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    dropSentDraft(page);
    heldBack = [];
    keepingStill(() => update(main, /** @type {HTMLElement} */ (page.querySelector("main"))));
    restoreDrafts(main);
    document.title = page.title;
    /** @type {HTMLElement} */ (document.querySelector(".who span")).textContent = main.dataset.role ?? "";
    showConnection(stream?.readyState === EventSource.OPEN);
  } catch {
    stale = true;
    showConnection(false);
  } finally {
    setTimeout(() => (reading = false), 700);
  }
}

/**
 * Browsers allow a host six connections, so only the visible tab listens.
 * @returns {void}
 */
function listen() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource(`/board/live?after=${main.dataset.cursor}`);
  stream.onopen = () => showConnection(true);
  stream.onerror = () => {
    // The page is read again too, which leads to the sign-in if the session has ended.
    stale = true;
    showConnection(false);
  };
  stream.onmessage = (event) => {
    stale ||= !main.dataset.task || JSON.parse(event.data).task_id === main.dataset.task;
    refresh();
  };
}

/** @returns {void} */
export function keepLive() {
  if (!main.dataset.cursor) return;
  listen();
  document.addEventListener("visibilitychange", listen);
  setInterval(refresh, 250);
  // Ages and deliveries change with no event, and a stream that was refused does not retry by itself.
  setInterval(() => {
    stale = true;
    if (stream?.readyState === EventSource.CLOSED) listen();
  }, 15000);
}
