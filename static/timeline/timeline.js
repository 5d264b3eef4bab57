// Picking a time, a tip for each block, and the arrow keys. Every block is a plain link without these.
import { drawAxis, spanOf } from "./axis.js";

const STRETCH = "a.is-empty, a.is-loan";
const LEAST_DRAG_PX = 6;
const DAY = 86400e3;
const form = document.getElementById("node-filter");
const tip = Object.assign(document.createElement("div"), { className: "plan-tip", hidden: true, ariaHidden: "true" });
document.body.append(tip);

const isoMinute = (time) => `${new Date(time).toISOString().slice(0, 16)}Z`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const clock = (time) => new Date(time).toLocaleString("en-GB", { weekday: "short", day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" });

function showTip(text, x, y) {
  Object.assign(tip, { textContent: text, hidden: false });
  tip.style.left = "0";
  tip.style.left = `${clamp(x, 8, innerWidth - tip.offsetWidth - 8)}px`;
  tip.style.top = `${y + tip.offsetHeight + 16 > innerHeight ? y - tip.offsetHeight - 16 : y + 16}px`;
}

const hideTip = () => { tip.hidden = true; };
const wordsOf = (block) => block.querySelector(".visually-hidden").textContent;

// The time under the pointer, on a round figure of the reader's clock.
function timeAt(x, track, round) {
  const { since, until } = spanOf();
  const box = track.getBoundingClientRect();
  const time = since + ((x - box.left) / box.width) * (until - since);
  const [step, offset] = [until - since > DAY ? 3600e3 : 900e3, 60e3 * new Date(time).getTimezoneOffset()];
  return round((time - offset) / step) * step + offset;
}

// A click takes one card from that time on, and a drag the cards and the time that it crosses. Both stay inside the stretch.
function pickOf(block, from, to) {
  const params = new URL(block.href).searchParams;
  const span = spanOf();
  const isDrag = Math.hypot(to.x - from.x, to.y - from.y) >= LEAST_DRAG_PX;
  const box = block.getBoundingClientRect();
  const first = Date.parse(params.get("starts_at")) || span.since;
  const last = Math.min(Date.parse(block.dataset.until) || span.until, span.until);
  const start = clamp(timeAt(Math.min(from.x, to.x), block.parentElement, Math.floor), first, Math.max(first, last - 300e3));
  const latest = block.matches(".is-loan") ? Math.min(last, start + DAY) : last;
  const end = isDrag ? clamp(timeAt(Math.max(from.x, to.x), block.parentElement, Math.ceil), start + 60e3, latest) : latest;
  const cards = Number(block.dataset.cards ?? 1);
  const [top, bottom] = [from.y, to.y].map((y) => clamp(Math.floor(((y - box.top) / box.height) * cards), 0, cards - 1)).sort((a, b) => a - b);
  if (start > first) params.set("starts_at", isoMinute(start));
  if (isDrag || start > first) params.set("until", isoMinute(end));
  if (params.get("gpus") !== "0") params.set("gpus", bottom - top + 1);
  return { params, start, end, top: top / cards, height: (bottom - top + 1) / cards };
}

let press = null;
const pointOf = (event) => ({ x: event.clientX, y: event.clientY });

function showPick(event) {
  const { block, from, mark } = press;
  const { params, start, end, top, height } = pickOf(block, from, pointOf(event));
  const { since, until } = spanOf();
  const percent = (length) => `${(100 * length) / (until - since)}%`;
  Object.assign(mark.style, {
    left: percent(start - since),
    width: percent(end - start),
    top: `${block.offsetTop + top * block.offsetHeight}px`,
    height: `${height * block.offsetHeight}px`,
  });
  block.after(mark);
  const gpus = Number(params.get("gpus"));
  showTip(`${gpus ? `${gpus} GPU${gpus > 1 ? "s" : ""}, ` : ""}${clock(start)} to ${clock(end)}`, event.clientX, event.clientY);
}

function endPress() {
  press?.mark.remove();
  press = null;
  hideTip();
}

form.addEventListener("pointerdown", (event) => {
  const block = event.target.closest(STRETCH);
  if (!block || event.button || event.ctrlKey || event.metaKey || event.shiftKey) return;
  press = { block, from: pointOf(event), mark: Object.assign(document.createElement("div"), { className: "plan-pick" }) };
  block.setPointerCapture(event.pointerId);
});
form.addEventListener("pointermove", (event) => {
  const block = event.target.closest(".plan-block");
  if (press) showPick(event);
  else if (block && event.pointerType === "mouse") showTip(wordsOf(block), event.clientX, event.clientY);
  else hideTip();
});
form.addEventListener("click", (event) => {
  if (press && event.detail && event.target.closest(STRETCH) === press.block) {
    event.preventDefault();
    location.assign(`/compose/?${pickOf(press.block, press.from, pointOf(event)).params}`);
  }
  endPress();
});
form.addEventListener("dragstart", (event) => press && event.preventDefault());
form.addEventListener("pointercancel", endPress);
form.addEventListener("pointerleave", hideTip);

form.addEventListener("focusin", ({ target }) => {
  if (!target.matches(".plan-block:focus-visible")) return;
  // After the browser has scrolled to it.
  requestAnimationFrame(() => {
    const box = target.getBoundingClientRect();
    showTip(wordsOf(target), box.left, box.bottom - 12);
  });
});
form.addEventListener("focusout", hideTip);

// The nearest block in the arrow's direction. Sideways it shares a row, and up or down it shares some time.
function neighbour(block, key) {
  const here = block.getBoundingClientRect();
  const overlap = (box, low, high) => Math.min(box[high], here[high]) - Math.max(box[low], here[low]);
  const distance = (box) => ({
    ArrowRight: overlap(box, "top", "bottom") > 0 && box.left > here.left && box.left - here.left,
    ArrowLeft: overlap(box, "top", "bottom") > 0 && box.left < here.left && here.left - box.left,
    ArrowDown: overlap(box, "left", "right") > 1 && box.top >= here.bottom && box.top - here.top,
    ArrowUp: overlap(box, "left", "right") > 1 && box.bottom <= here.top && here.bottom - box.bottom,
  })[key];
  const others = [...form.querySelectorAll("a.plan-block")].map((other) => [other, distance(other.getBoundingClientRect())]);
  return others.filter(([, far]) => far).sort((a, b) => a[1] - b[1])[0]?.[0];
}

function goToDay(box) {
  if (!box.value) return;
  const params = new URLSearchParams(location.search);
  params.set("start", isoMinute(new Date(`${box.value}T00:00`)));
  location.assign(`?${params}`);
}

// A date that is being typed is valid long before it is the one that is meant, so typing waits for Enter.
let isTyping = false;
form.addEventListener("keydown", (event) => {
  if (event.key === "Escape") endPress();
  if (event.target.id === "plan-day") {
    isTyping = event.key !== "Enter";
    if (!isTyping) {
      event.preventDefault();
      goToDay(event.target);
    }
  } else if (event.target.matches(".plan-block") && event.key.startsWith("Arrow") && !event.altKey && !event.metaKey) {
    event.preventDefault();
    neighbour(event.target, event.key)?.focus();
  }
});
form.addEventListener("pointerdown", () => { isTyping = false; });
form.addEventListener("input", (event) => {
  if (event.target.id !== "plan-day") return;
  event.stopPropagation();
  if (!isTyping) goToDay(event.target);
}, { capture: true });

// Also fires once at the start.
new ResizeObserver(drawAxis).observe(form);
for (const name of ["live:updated", "htmx:afterSettle"]) document.addEventListener(name, drawAxis);
