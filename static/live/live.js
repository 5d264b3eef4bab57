// Keeps every [data-live] part of the page current over the socket. See dashboard/live/registry.py.
// An update waits while it would disturb: rows marked [data-row="KEY"] never move under the pointer, nor does a field
// change under the caret. place.js carries the rest of the reader's place over.
import { noteFocus, notePlace } from "./place.js";

const SIGNED_OUT = 4401;
const REFUSALS = [4400, 4413, 4429];
const IN_USE = `dialog[open], :popover-open, .htmx-request,
  :is(select, textarea, input:not([type="checkbox"], [type="radio"])):focus`;
const held = new Map(); // part -> the newest update that has to wait
let socket = null;
let received = Promise.resolve(); // the last update: each waits for the one before, which may unpack more slowly
let subscribed = [];
let pressed = false;
let leaving = false;

const parts = () => [...document.querySelectorAll("[data-live]")];
const rowKeys = (root) => [...root.querySelectorAll("[data-row]")].map((row) => row.dataset.row).join();

function subscribe() {
  subscribed = parts();
  const list = subscribed.map(({ dataset: { live, query, token, digest } }) => ({ name: live, query, token, digest }));
  socket?.send(JSON.stringify(list));
}

function wouldDisturb(part, html) {
  const selection = getSelection();
  if (pressed || leaving || (!selection.isCollapsed && selection.containsNode(part, true))) return true;
  if (part.querySelector(IN_USE)) return true;
  if (!part.querySelector("[data-row]:hover") || !matchMedia("(hover: hover)").matches) return false;
  return rowKeys(part) !== rowKeys(new DOMParser().parseFromString(html, "text/html"));
}

function replace(part, { html, digest }) {
  const restorePlace = notePlace(part);
  htmx.swap(part, html, { swapStyle: "innerHTML", settleDelay: 0 });
  part.dataset.digest = digest;
  restorePlace();
  part.dispatchEvent(new CustomEvent("live:updated", { bubbles: true }));
}

function applyHeld() {
  for (const [part, update] of held) {
    if (part.isConnected && wouldDisturb(part, update.html)) continue;
    held.delete(part);
    if (part.isConnected) replace(part, update);
  }
  if (held.size) setTimeout(applyHeld, 200);
}

function take(update) {
  const idle = held.size === 0;
  for (const part of parts()) {
    if (part.dataset.live === update.name && part.dataset.query === update.query) held.set(part, update);
  }
  if (idle) applyHeld();
}

function showConnection(state) {
  for (const item of document.querySelectorAll("[data-connection]")) item.hidden = item.dataset.connection !== state;
  document.querySelector("[data-worker]").hidden = state !== "live";
}

// The extension's wrapper cannot be closed, and a browser that keeps the page for Back breaks an open socket with an error.
let connection = null;
htmx.createWebSocket = (url) => (connection = new WebSocket(url));
addEventListener("pagehide", () => {
  if (!connection) return;
  socket = connection.onclose = connection.onerror = null;
  connection.close(1000);
});

htmx.config.wsReconnectDelay = (tries) => Math.min(500 * 2 ** tries, 3000) + 500 * Math.random();
document.addEventListener("htmx:wsOpen", (event) => {
  socket = event.detail.socketWrapper;
  showConnection("live");
  subscribe();
});
document.addEventListener("htmx:wsClose", (event) => {
  socket = null;
  const { code, reason } = event.detail.event;
  document.querySelector("[data-refusal]").textContent = reason;
  if (REFUSALS.includes(code)) showConnection("refused");
  else showConnection(code === SIGNED_OUT ? "signed-out" : "lost");
});
document.addEventListener("htmx:wsBeforeMessage", (event) => {
  event.preventDefault();
  const json = event.detail.message.stream().pipeThrough(new DecompressionStream("deflate"));
  received = received.then(() => new Response(json).json()).then(take).catch(reportError);
});
document.addEventListener("htmx:afterSettle", () => {
  const now = parts();
  if (now.length !== subscribed.length || now.some((part, place) => part !== subscribed[place])) subscribe();
});

// After a swap that the user asked for, htmx itself gives the focus back only to an element with an id.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  detail.xhr.addEventListener("loadend", noteFocus(document.body));
});

document.addEventListener("pointerdown", (event) => { pressed = event.button === 0; }, true);
for (const name of ["pointerup", "pointercancel", "blur"]) addEventListener(name, () => setTimeout(() => { pressed = false; }));
// Redrawing would bring back a button that was just disabled.
addEventListener("submit", (event) => { leaving = !event.defaultPrevented && event.target.method === "post"; });
addEventListener("pageshow", (event) => {
  // A page restored by the back button has a dead socket, and the identity of a page that already launched.
  if (event.persisted) location.reload();
});
