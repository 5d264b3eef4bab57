// Copy buttons, what has the focus on arrival, the search key and menus.
// Listeners sit on the document, so they survive htmx's swaps.

// <button data-copy="TEXT">, or a bare data-copy inside a .copy-line. Its last <span> is the label.
document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const text = button.dataset.copy || button.closest(".copy-line").querySelector("pre").textContent;
  const label = button.querySelector("span:last-of-type") ?? button;
  label.dataset.idleLabel ??= label.textContent;
  label.textContent = (await copy(text)) ? "Copied" : "Not copied";
  setTimeout(() => (label.textContent = label.dataset.idleLabel), 1500);
});

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text).then(() => true, () => false);
  // Browsers offer the clipboard API only on https and localhost.
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const copied = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  return copied;
}

// Sending its form again would make a second token, or end the link just copied. After this, a reload only reads.
const shownOnce = document.querySelector("[data-shown-once]");
if (shownOnce) {
  history.replaceState(null, "", shownOnce.dataset.shownOnce);
  shownOnce.querySelector("[data-copy]").focus();
}

// A form that comes back with a fault may be far down the page.
document.querySelector('[aria-invalid="true"]')?.focus();

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) if (!menu.contains(except)) menu.open = false;
}

document.addEventListener("click", (event) => closeMenus(event.target));
document.addEventListener("keyup", (event) => {
  if (event.key !== "Tab") return;
  closeMenus(event.target);
  for (const sheet of document.querySelectorAll(":popover-open")) if (!sheet.contains(event.target)) sheet.hidePopover();
});

// A link inside [data-return-to="ID"] loads this page again. Followed by keyboard, it resumes there and not at the top.
document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-return-to] a");
  if (link) link.hash = event.detail === 0 ? link.closest("[data-return-to]").dataset.returnTo : "";
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    event.target.closest(".menu[open]")?.querySelector("summary").focus();
    closeMenus(null);
  }
  if (event.key !== "/" || event.ctrlKey || event.metaKey) return;
  const search = document.querySelector('input[type="search"]');
  if (!search || event.target.matches('input:not([type="checkbox"], [type="radio"]), textarea, select')) return;
  event.preventDefault();
  search.focus();
  search.select();
});
