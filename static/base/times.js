// Keeps {% age %} and {% countdown %} ticking, and puts {% clock %} and local-time fields in the browser's time zone.

// The same steps as `span` in dashboard/base/templatetags/display.py.
function span(seconds) {
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} d`;
}

// The same steps as `_two_units` there.
function twoUnits(seconds) {
  for (const [large, largeUnit, small, smallUnit] of [[86400, "d", 3600, "h"], [3600, "h", 60, "min"], [60, "min", 1, "s"]]) {
    if (seconds >= large) return `${Math.floor(seconds / large)} ${largeUnit} ${Math.floor((seconds % large) / small)} ${smallUnit}`;
  }
  return `${seconds} s`;
}

function write(time, text) {
  if (time.textContent !== text) time.textContent = text;
}

function countDown(time, elapsed) {
  const left = Math.max(0, Math.round(time.dataset.left - elapsed));
  write(time, twoUnits(left));
  time.classList.toggle("text-warn", left < time.dataset.soon);
  if (time.dataset.whole) time.nextElementSibling.firstElementChild.style.width = `${(100 * left) / time.dataset.whole}%`;
}

function clock(moment, withSeconds) {
  const day = moment.toDateString() === new Date().toDateString() ? {} : { weekday: "short", day: "numeric", month: "short" };
  return moment.toLocaleString("en-GB", { ...day, hour: "2-digit", minute: "2-digit", second: withSeconds ? "2-digit" : undefined });
}

// A title cannot hold a <time>, so it names its time as `moment_text` does.
function localizeTitles() {
  for (const titled of document.querySelectorAll('.gpu[title*=" UTC"]')) {
    titled.title = titled.title.replace(/(\d{4}-\d\d-\d\d) (\d\d:\d\d) UTC/g, (text, day, time) => {
      const moment = new Date(`${day}T${time}Z`);
      return Number.isNaN(moment.getTime()) ? text : clock(moment);
    });
  }
}

// Ages and countdowns go on from the server's figure, so a wrong clock in the browser does not matter.
const firstSeen = new WeakMap();

function refresh() {
  localizeTitles();
  for (const time of document.querySelectorAll("time[data-age], time[data-clock], time[data-left]")) {
    if (!firstSeen.has(time)) {
      firstSeen.set(time, Date.now());
      const moment = new Date(time.dateTime);
      time.title = moment.toLocaleString();
      if (time.dataset.clock) time.textContent = clock(moment, time.dataset.clock === "seconds");
    }
    const elapsed = (Date.now() - firstSeen.get(time)) / 1000;
    if (time.dataset.age) write(time, span(Number(time.dataset.age) + elapsed));
    if (time.dataset.left) countDown(time, elapsed);
  }
}

const HOUR_MS = 3_600_000;
const readingAt = (ms) => new Date(ms - new Date(ms).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

// A time that came back from the server keeps the zone that it was typed in. One that a link gave has none of its own.
function fillZones() {
  for (const field of document.querySelectorAll("[data-local-time]")) {
    const zone = field.querySelector('input[type="hidden"]');
    const reading = field.querySelector('input[type="datetime-local"]');
    if (field.dataset.moment) {
      const ms = Date.parse(field.dataset.moment);
      delete field.dataset.moment;
      // In the hour that comes twice, only UTC says which is meant.
      if ([ms - HOUR_MS, ms + HOUR_MS].map(readingAt).includes(readingAt(ms))) continue;
      reading.value = reading.defaultValue = readingAt(ms);
    } else if (reading.defaultValue) continue;
    zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
    field.querySelector("[data-zone-name]").textContent = zone.value.replaceAll("_", " ");
  }
}

refresh();
fillZones();
setInterval(refresh, 1000);
document.addEventListener("htmx:load", fillZones);
for (const name of ["htmx:load", "htmx:wsAfterMessage"]) document.addEventListener(name, refresh);
