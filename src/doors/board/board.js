// @ts-check
// The board works without its scripts. They keep a page live, keep drafts, and add the keys.

import { keepDrafts } from "./drafts.js";
import { keepLive } from "./live.js";

keepDrafts();
keepLive();

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement && target.dataset.mostBytes) {
    const size = target.files?.[0]?.size ?? 0;
    target.setCustomValidity(size === 0 ? "The file is empty." : size > Number(target.dataset.mostBytes) ? "The file is too large." : "");
  }
});

// A form leads back to its page, which goes on from where it was unless it opens with something to read.
document.addEventListener("submit", () => sessionStorage.setItem(`scrolled ${location.pathname}`, String(scrollY)));
if (document.querySelector("#sent:not(:has(.note))")) scrollTo(0, Number(sessionStorage.getItem(`scrolled ${location.pathname}`)));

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
