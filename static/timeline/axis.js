// The hours and days across the timeline, on the reader's clock.

const LEAST_GAP_PX = 44;
const HOUR_STEPS = [1, 2, 3, 6, 12, 24, 48, 96, 168];

export function spanOf() {
  const { since, until } = document.getElementById("plan").dataset;
  return { since: 1000 * since, until: 1000 * until };
}

// Stepping by the local clock keeps each midnight in its place when the clocks change.
function ticksOf({ since, until }, width) {
  const spanHours = (until - since) / 3600e3;
  const steps = HOUR_STEPS.filter((step) => step >= 24 || spanHours <= 24);
  const hours = steps.find((step) => (step * width) / spanHours >= LEAST_GAP_PX) ?? steps.at(-1);
  const first = new Date(since);
  const ticks = new Map();
  for (let hour = hours < 24 ? 0 : 24; ; hour += hours) {
    const tick = new Date(first.getFullYear(), first.getMonth(), first.getDate(), hour);
    if (tick >= until) return [...ticks.values()];
    if (tick >= since) ticks.set(tick.getTime(), tick);
  }
}

function labelOf(tick, days) {
  if (tick.getHours()) return tick.toLocaleTimeString("en-GB", { hour: "2-digit", minute: "2-digit" });
  return tick.toLocaleDateString("en-GB", days > 8 ? { day: "numeric", month: "short" } : { weekday: "short", day: "numeric" });
}

export function drawAxis() {
  const track = document.querySelector(".plan-track");
  if (!track) return;
  const span = spanOf();
  const length = span.until - span.since;
  const marks = document.createElement("div");
  const lines = ticksOf(span, track.clientWidth).map((tick) => {
    const share = (tick - span.since) / length;
    const at = `${(100 * share).toFixed(2)}%`;
    const label = Object.assign(document.createElement("span"), { textContent: labelOf(tick, length / 86400e3) });
    label.style.left = at;
    if ((1 - share) * track.clientWidth >= LEAST_GAP_PX) marks.append(label);
    return `transparent ${at}, var(--line) 0 calc(${at} + 1px), transparent 0`;
  });
  document.querySelector(".plan-axis").replaceChildren(marks);
  document.getElementById("plan").style.setProperty("--ticks", `linear-gradient(to right, transparent 0, ${lines.join()})`);
}
