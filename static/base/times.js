// Keeps {% age %} ticking and puts {% clock %} in the browser's time zone.

// The same steps as `span` in dashboard/base/templatetags/display.py.
function span(seconds) {
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(seconds / 86400)} d`;
}

function clock(moment, withSeconds) {
  const day = moment.toDateString() === new Date().toDateString() ? {} : { day: "numeric", month: "short" };
  return moment.toLocaleString("en-GB", { ...day, hour: "2-digit", minute: "2-digit", second: withSeconds ? "2-digit" : undefined });
}

// Ages count on from the server's figure, so a wrong clock in the browser does not matter.
const firstSeen = new WeakMap();

function refresh() {
  for (const time of document.querySelectorAll("time[data-age], time[data-clock]")) {
    if (!firstSeen.has(time)) {
      firstSeen.set(time, Date.now());
      const moment = new Date(time.dateTime);
      time.title = moment.toLocaleString();
      if (time.dataset.clock) time.textContent = clock(moment, time.dataset.clock === "seconds");
    }
    if (time.dataset.age) {
      const text = span(Number(time.dataset.age) + (Date.now() - firstSeen.get(time)) / 1000);
      if (time.textContent !== text) time.textContent = text;
    }
  }
}

// A time that came back from the server keeps the zone that it was typed in.
function fillZones() {
  for (const field of document.querySelectorAll("[data-local-time]")) {
    const zone = field.querySelector('input[type="hidden"]');
    if (field.querySelector('input[type="datetime-local"]').defaultValue) continue;
    zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
    field.querySelector("[data-zone-name]").textContent = zone.value.replaceAll("_", " ");
  }
}

refresh();
fillZones();
setInterval(refresh, 1000);
document.addEventListener("htmx:load", fillZones);
for (const name of ["htmx:load", "htmx:wsAfterMessage"]) document.addEventListener(name, refresh);
