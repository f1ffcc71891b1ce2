// @ts-check
// The board works without its scripts. They keep a page live, keep drafts, and add the keys.

import { keepDrafts } from "./drafts.js";
import { keepLive } from "./live.js";

keepDrafts();
keepLive();

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement && target.dataset.mostBytes) {
    const isTooLarge = (target.files?.[0]?.size ?? 0) > Number(target.dataset.mostBytes);
    target.setCustomValidity(isTooLarge ? "The file is too large." : "");
  }
});

// A browser cannot point at a fault inside something folded.
document.addEventListener("invalid", ({ target }) => /** @type {Element} */ (target).closest("details")?.setAttribute("open", ""), true);

document.addEventListener("keydown", (event) => {
  const target = /** @type {Element} */ (event.target);
  const search = /** @type {HTMLElement | null} */ (document.querySelector("[type=search]"));
  if (event.key === "/" && search && !target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  } else if (event.key === "Enter" && (event.metaKey || event.ctrlKey)) {
    target.closest("form")?.requestSubmit();
  } else if (event.key === "Escape" && !event.isComposing) {
    const details = target.closest("details");
    details?.querySelector("summary")?.focus();
    details?.removeAttribute("open");
  }
});
