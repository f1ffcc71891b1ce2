// @ts-check
// Keeps the page live. The board works without this script.
"use strict";

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const FOCUSABLE = "a, button, input:not([type=hidden]), select, summary, textarea, [tabindex]";
/** @type {EventSource | undefined} */
let stream;
let stale = false;
let reading = false;

/**
 * A form in use keeps the version that it was drawn at, so that sending it shows what has changed since.
 * @returns {boolean}
 */
function isInUse() {
  return Boolean(main.querySelector("details[open], form[data-edited], select:focus")) || String(getSelection()) !== "";
}

/** @returns {Promise<void>} */
async function refresh() {
  if (!stale || reading || document.hidden || isInUse()) return;
  stale = false;
  reading = true;
  try {
    const response = await fetch(main.dataset.task ? `/board/tasks/${main.dataset.task}${location.search}` : location.href);
    if (response.redirected) return location.assign(response.url);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.querySelector("main");
    stale ||= !response.ok || isInUse();
    if (fresh && response.ok && !isInUse()) {
      const focused = [...main.querySelectorAll(FOCUSABLE)].indexOf(/** @type {Element} */ (document.activeElement));
      main.replaceChildren(...fresh.childNodes);
      main.dataset.cursor = fresh.dataset.cursor;
      document.title = page.title;
      /** @type {HTMLElement | undefined} */ (main.querySelectorAll(FOCUSABLE)[focused])?.focus({ preventScroll: true });
      showLatestSteps();
    }
  } catch {
    stale = true;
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
  const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
  stream = new EventSource(`/board/live?after=${main.dataset.cursor}`);
  stream.onopen = () => (offline.hidden = true);
  stream.onerror = () => (offline.hidden = false);
  stream.onmessage = (event) => {
    stale ||= !main.dataset.task || JSON.parse(event.data).task_id === main.dataset.task;
    refresh();
  };
}

/** @returns {void} */
function showLatestSteps() {
  main.querySelector(".lanes")?.scrollTo({ left: 1e6 });
}

if (main.dataset.cursor) {
  listen();
  document.addEventListener("visibilitychange", listen);
  setInterval(refresh, 250);
  // Ages and deliveries change with no event, and a stream that was refused does not retry by itself.
  setInterval(() => {
    stale = true;
    if (stream?.readyState === EventSource.CLOSED) listen();
  }, 15000);
}
showLatestSteps();

document.addEventListener("input", (event) => /** @type {Element} */ (event.target).closest("form")?.toggleAttribute("data-edited", true));
document.addEventListener("keydown", (event) => {
  const target = /** @type {Element} */ (event.target);
  const search = /** @type {HTMLElement | null} */ (document.querySelector("[type=search]"));
  if (event.key === "/" && search && !target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  } else if (event.key === "Enter" && (event.metaKey || event.ctrlKey)) {
    target.closest("form")?.requestSubmit();
  } else if (event.key === "Escape") {
    const details = target.closest("details");
    details?.querySelector("summary")?.focus();
    details?.removeAttribute("open");
  }
});
