// Stacked bars and the heatmap. Row 0 is at the top; the rows' names are in the page, beside the plot.
import { axis, baseLayout, faded, figure, look, shortFigure, token } from "./chart-style.js";

const sum = (values) => values.reduce((total, value) => total + value, 0);

// "counts" share one scale. "shares" each fill the width.
function bars({ kind, columns, rows }) {
  const data = columns.map((column, at) => {
    const { fill, line, pattern, text } = look(column.look);
    const filled = rows.flatMap(({ values }, y) => (values?.[at] ? [{ y, value: values[at], total: sum(values) }] : []));
    return {
      type: "bar",
      orientation: "h",
      meta: at,
      y: filled.map(({ y }) => y),
      x: filled.map(({ value, total }) => (kind === "shares" ? value / total : value)),
      width: 0.62,
      marker: { color: fill, line: { color: line, width: 1 }, ...(pattern && { pattern }) },
      text: filled.map(({ value }) => shortFigure(value)),
      textposition: "inside",
      insidetextanchor: "middle",
      textangle: 0,
      textfont: { color: text ?? token("text"), weight: 600 },
      hoverinfo: "text",
      hovertext: filled.map(({ value }) => `${column.title}: ${figure(value)}`),
    };
  });
  const longest = Math.max(...rows.map(({ values }) => sum(values ?? [])));
  const scale = { range: [-longest / 60, longest * 1.04], showgrid: true, nticks: 5, tickangle: 0, ...(longest < 6 && { dtick: 1 }) };
  const xaxis = axis(kind === "shares" ? { range: [-0.004, 1.004], visible: false } : scale);
  return { data, layout: { xaxis, barmode: "stack", uniformtext: { mode: "hide", minsize: 10 } } };
}

// For each sort of heatmap: a cell's shade from 0 to 3, its label, and what the pointer shows.
function fitCells({ rows }) {
  const most = Math.max(1, ...rows.flatMap(({ values }) => values));
  return { shade: (value) => Math.ceil((3 * value) / most), label: shortFigure, hover: (value, title) => `${figure(value)} with ${title}` };
}

function priceCells({ rows }) {
  const lowest = rows.map(({ values }) => Math.min(...values.filter((value) => value !== null)));
  const usd = (value) => `$${value < 1 ? value.toPrecision(3).replace(/(?<=\.\d\d+)0+$/, "") : value.toFixed(2)}`;
  return {
    shade: (value, _x, y) => (value === null ? 0 : value === lowest[y] ? 3 : value < 1.5 * lowest[y] ? 2 : 1),
    label: (value) => (value === null ? "–" : usd(value)),
    hover: (value, title) => `${value === null ? "No price" : usd(value)} at ${title}`,
  };
}

function heatmap({ columns, rows }, { shade, label, hover }) {
  // A provider's name comes from a file, and Plotly would read tags in it.
  const titles = columns.map(({ title }) => title.replaceAll("&", "&amp;").replaceAll("<", "&lt;"));
  // Four steps, on each of which one of our two text colours is readable.
  const shades = [token("bg"), faded("accent", 0.16), faded("accent", 0.4), token("accent")];
  const cells = (show) => rows.map(({ values }, y) => values.map((value, x) => show(value, x, y)));
  const trace = {
    type: "heatmap",
    z: cells(shade),
    zmin: 0,
    zmax: 3,
    colorscale: shades.map((colour, step) => [step / 3, colour]),
    showscale: false,
    xgap: 2,
    ygap: 2,
    hoverinfo: "text",
    text: cells((value, x) => hover(value, titles[x])),
  };
  const annotations = cells((value, x, y) => {
    const color = token(["muted", "text", "text", "on"][shade(value, x, y)]);
    return { x, y, text: label(value), showarrow: false, font: { color, weight: value ? 600 : 400 } };
  }).flat();
  const xaxis = axis({ side: "top", ticks: "", tickangle: 0, tickvals: [...columns.keys()], ticktext: titles });
  return { data: [trace], layout: { xaxis, annotations } };
}

export function rowsFigure(figures, frame) {
  const cells = { grid: fitCells, prices: priceCells }[figures.kind];
  const { data, layout } = cells ? heatmap(figures, cells(figures)) : bars(figures);
  const yaxis = axis({ range: [figures.rows.length - 0.5, -0.5], visible: false });
  return { data, layout: { ...baseLayout(frame), hovermode: "closest", yaxis, ...layout } };
}
