// The list's filters, its ticks and the question about them. Ticks are kept here and not in the rows, so that they
// outlast a redraw, a search and a turn of the page.
const filter = document.getElementById("machine-filter");
const bar = document.getElementById("ticked");
const dialog = document.getElementById("asking");
const ticked = new Set();

const boxes = () => [...document.querySelectorAll('#machines input[type="checkbox"][name="machine"]')];
const chosen = () => new URLSearchParams(new FormData(filter)).toString();

// A choice does not wait as typing does.
filter.addEventListener("input", (event) => {
  if (event.target.type === "search") return;
  event.stopPropagation();
  filter.requestSubmit();
}, { capture: true });

// The answer to an earlier choice would put the selects back. The request for the newer one follows.
let asked;
filter.addEventListener("htmx:beforeSend", () => (asked = chosen()));
filter.addEventListener("htmx:beforeOnLoad", (event) => asked !== chosen() && event.preventDefault());

function showTicks() {
  const shown = boxes();
  for (const box of shown) box.checked = ticked.has(box.value);
  const elsewhere = [...ticked].filter((id) => !shown.some((box) => box.value === id));
  const here = ticked.size - elsewhere.length;
  const all = document.getElementById("tick-all");
  if (all) Object.assign(all, { checked: here === shown.length, indeterminate: here > 0 && here < shown.length });
  const hidden = (value) => Object.assign(document.createElement("input"), { type: "hidden", name: "machine", value });
  bar.querySelector("[data-elsewhere]").replaceChildren(...elsewhere.map(hidden));
  const isTooMany = ticked.size > Number(bar.dataset.most);
  const words = [
    `${ticked.size} selected`,
    elsewhere.length && `${elsewhere.length} not shown`,
    isTooMany && `at most ${bar.dataset.most} at once`,
  ].filter(Boolean).join(", ");
  const count = bar.querySelector('[role="status"]');
  if (count.textContent !== words) count.textContent = words;
  for (const button of bar.querySelectorAll('[name="action"]')) button.disabled = isTooMany;
  bar.classList.toggle("has-ticks", ticked.size > 0);
}

// With Shift, a tick covers the rows since the one before.
let lastTicked;
function tick({ target, shiftKey }) {
  const ids = boxes().map((box) => box.value);
  const ends = [ids.indexOf(target.value), ids.indexOf(shiftKey && ids.includes(lastTicked) ? lastTicked : target.value)];
  const meant = target.id === "tick-all" ? ids : ids.slice(Math.min(...ends), Math.max(...ends) + 1);
  for (const id of meant) ticked[target.checked ? "add" : "delete"](id);
  lastTicked = target.value;
  showTicks();
}

let openerId; // and not the button itself, since its row may be redrawn while the question is open
function openQuestion() {
  if (!dialog.firstElementChild) return location.reload(); // the answer was another page, such as the sign-in
  for (const menu of document.querySelectorAll(":popover-open")) menu.hidePopover();
  if (!dialog.open) dialog.showModal();
  dialog.querySelector('[name="by"]')?.focus();
}

// A row's menu is in the top layer, where the table's scrolling box cannot cut it off.
function placeMenu(menu) {
  const button = document.querySelector(`[popovertarget="${menu.id}"]`).getBoundingClientRect();
  const height = 8 + 2 + menu.querySelectorAll("button").length * button.height;
  const top = button.bottom + height + 80 > innerHeight ? button.top - height - 4 : button.bottom + 4;
  Object.assign(menu.style, { top: `${top + scrollY}px`, right: `${document.documentElement.clientWidth - button.right}px` });
}

if (bar) {
  const isTick = (element) => element.matches('#machines input[type="checkbox"]');
  document.addEventListener("click", (event) => isTick(event.target) && tick(event));
  // The bar comes after up to 50 rows.
  document.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !isTick(event.target)) return;
    event.preventDefault();
    bar.querySelector("button").focus();
  });
  bar.querySelector("[data-clear]").addEventListener("click", () => {
    ticked.clear();
    showTicks();
    document.getElementById("tick-all")?.focus({ preventScroll: true });
  });
  for (const name of ["live:updated", "htmx:afterSettle"]) document.addEventListener(name, showTicks);
  document.addEventListener("beforetoggle", ({ target }) => target.matches(".row-menu") && placeMenu(target), { capture: true });

  document.addEventListener("htmx:beforeSend", ({ detail }) => {
    if (detail.target === dialog) openerId = detail.elt.dataset.opener;
  });
  dialog.addEventListener("htmx:afterSettle", openQuestion);
  dialog.addEventListener("click", (event) => {
    if (!event.target.closest("[data-close]")) return;
    event.preventDefault();
    dialog.close();
  });
  dialog.addEventListener("close", () => document.getElementById(openerId)?.focus());
}

// A new page of rows has no Next to give the focus back to.
document.addEventListener("htmx:afterSettle", ({ detail }) => {
  if (detail.boosted && document.activeElement === document.body) document.getElementById("machines").focus({ preventScroll: true });
});
