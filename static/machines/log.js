// Draws a machine's log as a terminal would. The card's live head says how long the log is, and this fetches the rest.

const FIRST_BYTES = 1_000_000; // of its end. The download has all that is kept
const ROWS = 24;
const MOST_COLUMNS = 300;
const LEFT_OUT = "\n\x1b[0;2m[earlier output is left out]\x1b[0m\n";
const RETRY_MS = 3000;

const screen = document.getElementById("log-screen");
const head = () => document.getElementById("log-head");
let terminal;
let fitWidth;
let barColumns = 0;
let offset = 0;
let isFetching = false;

async function openTerminal() {
  const [{ Terminal }, { FitAddon }] = await Promise.all([import(screen.dataset.xterm), import(screen.dataset.fit)]);
  const opened = new Terminal({
    convertEol: true,
    disableStdin: true,
    cursorInactiveStyle: "none",
    screenReaderMode: true,
    minimumContrastRatio: 4.5,
    fontFamily: getComputedStyle(screen).getPropertyValue("--mono"),
    fontSize: 12,
    rows: ROWS,
    scrollback: 10_000,
    theme: { background: "#0e1116", foreground: "#e9ecf1" },
  });
  const fit = new FitAddon();
  opened.loadAddon(fit);
  opened.attachCustomKeyEventHandler((event) => event.shiftKey && event.key.startsWith("Page")); // Tab moves on
  screen.hidden = false;
  opened.open(screen.firstElementChild);
  fitWidth = () => opened.resize(Math.max(fit.proposeDimensions()?.cols || opened.cols, barColumns), ROWS);
  new ResizeObserver(fitWidth).observe(screen);
  return opened;
}

// A return goes back only to the start of a row, so a progress bar that wrapped would leave a row behind at each step.
function widenForBars(data) {
  for (const line of new TextDecoder().decode(data).split(/\r?\n/)) {
    for (const step of line.includes("\r") ? line.split("\r") : []) {
      const [plain, ...styled] = step.split("\x1b[");
      const columns = styled.reduce((sum, part) => sum + part.replace(/^[\d;?]*[A-Za-z]/, "").length, plain.length);
      barColumns = Math.min(Math.max(barColumns, columns + 1), MOST_COLUMNS);
    }
  }
  fitWidth();
}

async function fetchMore() {
  const size = Number(head()?.dataset.size ?? 0);
  const from = Math.max(offset, size - FIRST_BYTES);
  const reply = await fetch(`${screen.dataset.url}?offset=${from}`, { redirect: "error" });
  if (!reply.ok) return false;
  const data = new Uint8Array(await reply.arrayBuffer());
  if (data.length === 0) return false;
  terminal ??= await openTerminal();
  widenForBars(data);
  if (Number(reply.headers.get("Log-Start")) > offset) terminal.write(LEFT_OUT);
  await new Promise((drawn) => terminal.write(data, drawn));
  offset = Number(reply.headers.get("Log-End"));
  return true;
}

const isBehind = () => Number(head()?.dataset.size ?? 0) > offset;

async function catchUp() {
  if (isFetching || !isBehind()) return;
  isFetching = true;
  try {
    while ((await fetchMore()) && isBehind());
  } catch {
    setTimeout(catchUp, RETRY_MS);
  } finally {
    isFetching = false;
  }
}

new MutationObserver(() => catchUp()).observe(screen.previousElementSibling, {
  subtree: true,
  childList: true,
  attributes: true,
});
catchUp();
