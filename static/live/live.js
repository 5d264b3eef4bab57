// Keeps every [data-live] part of the page current over the socket. See dashboard/live/registry.py.
// Rows marked [data-row="KEY"] never move under the pointer. A <details> or scrolled box with an id keeps its state.
(() => {
  const SIGNED_OUT = 4401;
  const held = new Map(); // part -> the newest update that has to wait
  let socket = null;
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
    if (part.querySelector("dialog[open], :popover-open, .htmx-request, :is(select, textarea, input[type=text]):focus")) return true;
    if (!part.querySelector("[data-row]:hover") || !matchMedia("(hover: hover)").matches) return false;
    return rowKeys(part) !== rowKeys(new DOMParser().parseFromString(html, "text/html"));
  }

  function replace(part, { html, digest }) {
    const focusable = () => [...part.querySelectorAll("a, button, input, select, summary, [tabindex]")];
    const focused = document.activeElement;
    const focusPlace = focusable().indexOf(focused);
    const kept = [...part.querySelectorAll("[id]")].map(({ id, open, scrollTop, scrollLeft, scrollHeight }) => (
      { id, open, scrollTop, scrollLeft, scrollHeight }));
    htmx.swap(part, html, { swapStyle: "innerHTML", settleDelay: 0 });
    part.dataset.digest = digest;
    for (const { id, open, scrollTop, scrollLeft, scrollHeight } of kept) {
      const element = document.getElementById(id);
      if (element instanceof HTMLDetailsElement) element.open = open;
      // A log scrolls upward from its end, so the lines that arrived have to be made up for.
      const arrived = element && scrollTop < 0 ? element.scrollHeight - scrollHeight : 0;
      if (scrollTop || scrollLeft) element?.scrollTo(scrollLeft, scrollTop - arrived);
    }
    if (focusPlace >= 0 && !part.contains(document.activeElement)) {
      // Never hand the focus to a different action than the one it was on.
      const twin = [focusable()[focusPlace], ...focusable()].find((element) => element?.isEqualNode(focused));
      twin?.focus({ preventScroll: true });
    }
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

  function showConnection(state) {
    for (const item of document.querySelectorAll("[data-connection]")) item.hidden = item.dataset.connection !== state;
    document.querySelector("[data-worker]").hidden = state === "lost" || state === "signed-out";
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
    showConnection(event.detail.event.code === SIGNED_OUT ? "signed-out" : "lost");
  });
  document.addEventListener("htmx:wsBeforeMessage", (event) => {
    event.preventDefault();
    const update = JSON.parse(event.detail.message);
    const idle = held.size === 0;
    for (const part of parts()) {
      if (part.dataset.live === update.name && part.dataset.query === update.query) held.set(part, update);
    }
    if (idle) applyHeld();
  });
  document.addEventListener("htmx:afterSettle", () => {
    const now = parts();
    if (now.length !== subscribed.length || now.some((part, place) => part !== subscribed[place])) subscribe();
  });

  document.addEventListener("pointerdown", (event) => { pressed = event.button === 0; }, true);
  for (const name of ["pointerup", "pointercancel", "blur"]) addEventListener(name, () => setTimeout(() => { pressed = false; }));
  // Redrawing would bring back a button that was just disabled.
  addEventListener("submit", (event) => { leaving = !event.defaultPrevented && event.target.method === "post"; });
  addEventListener("pageshow", (event) => {
    // A page restored by the back button has a dead socket, and the identity of a page that already launched.
    if (event.persisted) location.reload();
  });
})();
