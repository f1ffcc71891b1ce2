// @ts-check
// Keeps what is typed into a form in this browser, until the ledger has taken the form or it is discarded.

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control */
/** @typedef {{ savedAt: number, fields: Record<string, string[]> }} Draft */

const KEPT_MS = 7 * 24 * 3600 * 1000;
const PREFIX = "draft ";
const role = document.querySelector("main")?.dataset.role;

/** @type {(action: string | null | undefined) => string} */
const keyOf = (action) => `${PREFIX}${role} ${action}`;
/** @type {(form: HTMLFormElement) => string} */
const keyOfForm = (form) => keyOf(form.getAttribute("action"));
/** @type {(form: HTMLFormElement) => Control[]} */
const controlsOf = (form) => [.../** @type {NodeListOf<Control>} */ (form.querySelectorAll("input, textarea, select"))];
/** @type {(control: Control) => control is HTMLInputElement & { type: "checkbox" }} */
const isBox = (control) => control.type === "checkbox";

/**
 * @param {Control} control
 * @returns {boolean}
 */
function isEdited(control) {
  if (control instanceof HTMLSelectElement) {
    return control.selectedIndex !== Math.max(0, [...control.options].findIndex((option) => option.defaultSelected));
  }
  return isBox(control) ? control.checked !== control.defaultChecked : control.value !== control.defaultValue;
}

/**
 * A form that came back refused has what was typed as its defaults.
 * @param {HTMLFormElement} form
 * @returns {Control[]}
 */
export function editsOf(form) {
  return controlsOf(form).filter((control) => control.type !== "hidden" && ("returned" in form.dataset || isEdited(control)));
}

/**
 * Each edit is kept with what stood before it, from which the server tells what the person changed. The version is kept
 * too, so that words meant for one question or result are never sent for a later one unawares.
 * @param {HTMLFormElement} form
 * @returns {void}
 */
function save(form) {
  const edits = editsOf(form).filter(({ name }) => !name.startsWith("_"));
  form.toggleAttribute("data-edited", edits.length > 0);
  if (!("drafts" in form.dataset)) return;
  if (edits.length === 0) return localStorage.removeItem(keyOfForm(form));
  const data = new FormData(form);
  const names = edits.flatMap(({ name }) => [name, `_was_${name}`]).concat("_version", "_seq");
  const fields = Object.fromEntries(names.map((name) => [name, data.getAll(name).map(String)]));
  localStorage.setItem(keyOfForm(form), JSON.stringify({ savedAt: Date.now(), fields }));
}

/**
 * @param {HTMLFormElement} form
 * @param {Draft["fields"]} fields
 * @returns {void}
 */
function fill(form, fields) {
  for (const control of controlsOf(form)) {
    const values = fields[control.name];
    if (values && isBox(control)) control.checked = values.includes(control.value);
    else if (values) control.value = values[0] ?? "";
    if (values && control.type !== "hidden") control.closest("details.more")?.setAttribute("open", "");
  }
}

/**
 * Has the server draw the choices of authority for the receiver that the form now names.
 * @param {HTMLFormElement} form
 * @returns {Promise<void>}
 */
async function followReceiver(form) {
  const receiver = () => String(new FormData(form).get("to_role") ?? "");
  const shown = () => /** @type {HTMLElement | null} */ (form.querySelector(".authority"));
  if (!form.querySelector("[name=to_role]") || !shown() || shown()?.dataset.receiver === receiver()) return;
  const action = form.getAttribute("action");
  const response = await fetch(`${action}?${new URLSearchParams({ to_role: receiver() })}`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = /** @type {HTMLElement | null} */ (page.querySelector(`form[action="${action}"] .authority`));
  // The person may have chosen again meanwhile.
  if (fresh?.dataset.receiver === receiver()) shown()?.replaceWith(fresh);
}

/**
 * Brings back the drafts of the forms in `root` that are untouched.
 * @param {ParentNode} root
 * @returns {void}
 */
export function restoreDrafts(root) {
  for (const form of /** @type {NodeListOf<HTMLFormElement>} */ (root.querySelectorAll("form[data-drafts]"))) {
    const stored = localStorage.getItem(keyOfForm(form));
    if (!stored || editsOf(form).length > 0) continue;
    const { fields } = /** @type {Draft} */ (JSON.parse(stored));
    fill(form, fields);
    form.toggleAttribute("data-edited", editsOf(form).length > 0);
    if (!form.closest(".actions")?.querySelector(":scope > details[open]")) form.closest("details")?.setAttribute("open", "");
    followReceiver(form).then(() => fill(form, Object.fromEntries(Object.entries(fields).filter(([name]) => name.includes("authority.")))));
  }
}

/**
 * Drops the draft of the form that `page` says has just been taken.
 * @param {Document} page
 * @returns {void}
 */
export function dropSentDraft(page) {
  localStorage.removeItem(keyOf(page.getElementById("sent")?.dataset.form));
}

/** @returns {void} */
export function keepDrafts() {
  dropSentDraft(document);
  for (const [key, stored] of Object.entries(localStorage)) {
    if (key.startsWith(PREFIX) && Date.now() - JSON.parse(stored).savedAt > KEPT_MS) localStorage.removeItem(key);
  }
  restoreDrafts(document);
  document.addEventListener("input", async ({ target }) => {
    const { form, name } = /** @type {Control} */ (target);
    if (form) save(form);
    if (form && name === "to_role") await followReceiver(form).then(() => save(form));
  });
  document.addEventListener("reset", ({ target }) => {
    const form = /** @type {HTMLFormElement} */ (target);
    localStorage.removeItem(keyOfForm(form));
    form.removeAttribute("data-edited");
    form.closest("details")?.removeAttribute("open");
    if ("returned" in form.dataset || !form.closest("details")) location.assign(String(new FormData(form).get("_back")) || form.action);
  });
}
