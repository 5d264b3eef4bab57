// Draws each .chart from the figures in its live part, and again only when they, its size or the colours change.
import { historyFigure } from "./history-figure.js";
import { rowsFigure } from "./rows-figure.js";
import { aheadFigure, useFigure } from "./use-figure.js";

const CONFIG = { displayModeBar: false, showSendToCloud: false, showTips: false, doubleClick: false };
const charts = document.querySelector(".charts");
const darkness = matchMedia("(prefers-color-scheme: dark)");
const drawn = new WeakMap(); // plot -> what it was last drawn from
let loading = null;

const afterPaint = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));

function loadPlotly() {
  loading ??= afterPaint().then(() => new Promise((resolve) => {
    const script = Object.assign(document.createElement("script"), { src: charts.dataset.plotly });
    script.onload = () => resolve(true);
    script.onerror = () => resolve(false);
    document.head.append(script);
  }));
  return loading;
}

// A page with a filter of its own cancels the event and applies `detail`, a list of field and value.
function narrow(card, { x, y, data }) {
  const { columns, rows } = JSON.parse(card.querySelector("[data-figures]").dataset.figures);
  const detail = [rows[y].narrows, columns[data.meta ?? x].narrows]
    .filter(Boolean).flatMap(([name, ...values]) => values.map((value) => [name, value]));
  if (detail.length && card.dispatchEvent(new CustomEvent("chart:narrow", { detail, bubbles: true, cancelable: true }))) {
    location.assign(`/nodes/?${new URLSearchParams(detail)}`);
  }
}

function frameOf(plot, names) {
  if (!names) return { width: plot.clientWidth, height: plot.clientHeight };
  const { paddingTop, paddingBottom } = getComputedStyle(names);
  const margin = { l: 1, r: 1, t: parseFloat(paddingTop), b: parseFloat(paddingBottom) };
  return { width: plot.clientWidth, height: names.offsetHeight, margin };
}

function draw(card) {
  const plot = card.querySelector(".plot");
  const figures = card.querySelector("[data-figures]")?.dataset.figures;
  if (!figures || !plot.clientWidth) return;
  const edge = card.querySelector("[data-edge]")?.dataset.edge;
  const names = card.querySelector(".chart-rows");
  const frame = frameOf(plot, names);
  const source = JSON.stringify([figures, edge, frame, darkness.matches]);
  if (drawn.get(plot) === source) return;
  const isFirst = !drawn.has(plot);
  drawn.set(plot, source);
  const shown = JSON.parse(figures);
  const makers = {
    history: () => historyFigure(shown, JSON.parse(edge ?? "{}"), frame),
    use: () => useFigure(shown, card.querySelector(".use-panels"), plot),
    ahead: () => aheadFigure(shown, card.querySelector(".use-panels"), plot),
  };
  const { data, layout } = names ? rowsFigure(shown, frame) : makers[shown.kind]();
  Plotly.react(plot, data, layout, CONFIG);
  if (isFirst && names) plot.on("plotly_click", ({ points }) => narrow(card, points[0]));
}

async function drawAll() {
  if (!charts.querySelector("[data-figures]")) return;
  if (await loadPlotly()) charts.querySelectorAll(".chart").forEach(draw);
  else for (const table of charts.querySelectorAll("details")) table.open = true;
}

// Also fires once at the start.
const sizes = new ResizeObserver(drawAll);
for (const plot of charts.querySelectorAll(".plot")) sizes.observe(plot);
darkness.addEventListener("change", drawAll);
for (const name of ["live:updated", "htmx:afterSwap"]) document.addEventListener(name, drawAll);
