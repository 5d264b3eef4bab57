// The composer's fields are never swapped while the user types in them. The server's answer brings the results, and
// feedback that this script writes into the fields: errors, the fair share, and the page's address.
import { usualEnd } from "./usual-ends.js";

const form = document.getElementById("composer");
const asker = document.getElementById("asker");
const outcome = document.getElementById("outcome");
const results = document.getElementById("results");

let search = location.search; // of the state that the form shows
let newest = null; // the request that was sent last, until the form changes
let lastEdited = null;
let startsStep = false; // Back undoes one field, or one button, at a time

const controls = (name) => [...form.querySelectorAll(`[name="${CSS.escape(name)}"]`)];
const fieldOf = (name) => controls(name)[0]?.closest(".field");
const ask = () => htmx.trigger(asker, "ask");

function noteEdit(name) {
  startsStep ||= name !== lastEdited;
  lastEdited = name;
  newest = null;
  outcome.replaceChildren();
  // Without its hidden twin a field is the user's own, and the fair share leaves it alone.
  controls(`fair_${name}`)[0]?.remove();
  fieldOf(name)?.classList.remove("is-fair");
}

function apply(edits) {
  for (const name of new Set(edits.keys())) {
    const values = edits.getAll(name);
    for (const control of controls(name)) {
      if (control.type === "checkbox") control.checked = values.includes(control.value);
      else control.value = values[0];
      control.dispatchEvent(new Event("input")); // the condition builder follows its JSON
    }
    noteEdit(name);
  }
  startsStep = true;
  lastEdited = null;
}

function showErrors(errors) {
  for (const field of form.querySelectorAll("#workspace .field:not(.field .field)")) {
    const control = field.querySelector("[name]");
    const messages = errors[control?.name] ?? [];
    field.querySelector(".errorlist")?.remove();
    if (!control) continue;
    control.ariaInvalid = messages.length ? "true" : null;
    const id = `id_${control.name}`;
    control.setAttribute("aria-describedby", `${id}_helptext${messages.length ? ` ${id}_error` : ""}`);
    if (!messages.length) continue;
    const list = Object.assign(document.createElement("ul"), { className: "errorlist", id: `${id}_error` });
    list.append(...messages.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
    field.insertBefore(list, field.querySelector(":scope > .note"));
    unfold(field);
  }
}

function unfold(field) {
  for (const fold of form.querySelectorAll("details")) if (fold.contains(field)) fold.open = true;
}

function showFairShare(shares) {
  for (const [name, text] of Object.entries(shares)) {
    const [[control], [twin]] = [controls(name), controls(`fair_${name}`)];
    if (!twin || control.value === text) continue;
    control.value = twin.value = text;
    fieldOf(name).classList.toggle("is-fair", text !== "");
    // Someone who has just moved to the field is about to type their own figure, not to add digits to this one.
    if (control === document.activeElement) control.select();
  }
}

function showVerdict() {
  const name = form.querySelector("[data-blocking]")?.dataset.blocking;
  const blocking = name && fieldOf(name);
  // More options stays as the user left it. While it is shut, the field's tag turns amber instead.
  if (blocking && !blocking.classList.contains("is-blocking")) blocking.closest("details.request-section")?.setAttribute("open", "");
  for (const tag of form.querySelectorAll("[data-field]")) tag.classList.toggle("is-blocking", tag.dataset.field === name);
  for (const field of form.querySelectorAll("#fields .field")) field.classList.toggle("is-blocking", field === blocking);
  const verdict = document.getElementById("verdict")?.textContent ?? "";
  for (const echo of form.querySelectorAll("[data-verdict]")) if (echo.textContent !== verdict) echo.textContent = verdict;
}

function showAddress(address) {
  if (address !== location.pathname + location.search) {
    history[startsStep ? "pushState" : "replaceState"](null, "", address);
    startsStep = false;
  }
  search = location.search;
  document.getElementById("share").dataset.copy = location.origin + address;
}

document.getElementById("workspace").addEventListener("input", (event) => noteEdit(event.target.name));

function showField(name) {
  unfold(fieldOf(name));
  fieldOf(name).scrollIntoView({ block: "center" });
  // A locked field takes no focus, and the tag that had it is now hidden.
  (fieldOf(name).querySelector("[name]:enabled") ?? document.querySelector("#more > summary")).focus({ preventScroll: true });
}

document.getElementById("fields").addEventListener("click", (event) => {
  const { field, end } = event.target.closest("[data-field], [data-end]")?.dataset ?? {};
  if (field) {
    event.preventDefault();
    showField(field);
  } else if (end) {
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    fieldOf("until").querySelector("[data-zone-name]").textContent = zone.replaceAll("_", " ");
    const edits = new URLSearchParams({ until: usualEnd(end, form.elements.starts_at.value), until_zone: zone });
    // The two exclude each other. A template's limit gives way by itself, and holds again once Until is emptied.
    if (!form.elements.shown_template.value) edits.set("max_run_duration", "");
    apply(edits);
    ask();
  }
});

// Launch and the other actions are htmx's. What is left to submit the form is Enter, and the buttons that edit it.
form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (document.activeElement.name === "query_name") return form.elements.save.click();
  if (event.submitter?.name === "apply") {
    apply(new URLSearchParams(event.submitter.value));
    // The answer removes the button, and with it the focus. Only a policy's button comes back.
    if (!event.submitter.id) results.focus({ preventScroll: true });
  }
  ask();
});

// A browser sends a date without its time as no date at all, which would launch a machine that never ends.
form.addEventListener("htmx:confirm", (event) => {
  if (event.target !== asker && !form.reportValidity()) event.preventDefault();
});
form.addEventListener("invalid", (event) => unfold(event.target), true);

// The results are drawn afresh at each edit, and a fold in them stays as the user left it.
const isOpenById = new Map();
document.getElementById("answer").addEventListener("click", (event) => {
  const fold = event.target.closest("summary")?.parentElement;
  if (fold) isOpenById.set(fold.id, !fold.open);
  else if (event.target.closest("#ranking")) isOpenById.set("ranking", true);
});
form.addEventListener("htmx:afterSwap", () => {
  for (const [id, isOpen] of isOpenById) document.getElementById(id)?.toggleAttribute("open", isOpen);
});

// A search is dropped if an edit or another request has followed it: it would undo those.
form.addEventListener("htmx:beforeSend", ({ detail }) => (newest = detail.xhr));
form.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.requestConfig.elt === asker && detail.xhr !== newest) detail.shouldSwap = false;
});

// What a button did arrives out of band, for which htmx sends no afterSwap.
form.addEventListener("htmx:oobAfterSwap", ({ detail }) => {
  if (detail.target !== outcome) return;
  outcome.scrollIntoView({ block: "nearest" });
  if (outcome.querySelector(".is-ok")) form.elements.query_name.value = "";
  for (const menu of form.querySelectorAll(".menu")) menu.open = false;
  results.focus({ preventScroll: true });
});

form.addEventListener("htmx:afterSwap", () => {
  const carrier = document.getElementById("feedback");
  if (!carrier) return;
  const feedback = JSON.parse(carrier.dataset.feedback);
  carrier.remove();
  showErrors(feedback.errors);
  showFairShare(feedback.fair);
  showAddress(feedback.address);
  showVerdict();
});

form.addEventListener("live:updated", showVerdict);
showVerdict();

// Reloading would lose the key, which the server never sends back.
addEventListener("popstate", () => {
  if (location.pathname !== new URL(form.action).pathname) return location.reload();
  if (location.search === search) return;
  [search, startsStep, lastEdited, newest] = [location.search, false, null, null];
  form.elements.why.value = new URLSearchParams(search).get("why") ?? "";
  outcome.replaceChildren();
  htmx.ajax("post", form.action, { source: asker, target: "#answer", values: { restore: search.slice(1) } });
});
