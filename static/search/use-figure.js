// A small plot in each item of `list`, which the page has laid out. Times arrive in seconds, and unknown figures as null.
import { axis, baseLayout, faded, token, wallClock } from "./chart-style.js";

const INSET = { left: 48, right: 8, top: 26, bottom: 28 };
const WHEN = "%a %-d %b, %H:%M";

// Runs of known figures, each as its steps' places. A silence parts two runs, so that it is never drawn as a figure.
function runsOf(figures, { step, bridged }) {
  const runs = [];
  for (const [place, value] of figures.entries()) {
    if (value === null) continue;
    if ((place - runs.at(-1)?.at(-1)) * step <= Math.max(step, bridged)) runs.at(-1).push(place);
    else runs.push([place]);
  }
  return runs;
}

function areaTraces({ rows, unit }, timing, timeAt) {
  const [figures] = Object.values(rows);
  const runs = runsOf(figures, timing);
  const areas = runs.map((run) => ({
    type: "scatter",
    mode: "lines",
    hoverinfo: "skip",
    // To the edges of its first and last step, or a run of one would have no length.
    x: [run[0], ...run.map((place) => place + 0.5), run.at(-1) + 1].map(timeAt),
    y: [run[0], ...run, run.at(-1)].map((place) => figures[place]),
    line: { color: token("muted"), width: 1.5 },
    fill: "tozeroy",
    fillcolor: faded("busy", 0.22),
  }));
  const hover = {
    type: "scatter",
    mode: "markers",
    marker: { opacity: 0 },
    x: runs.flat().map((place) => timeAt(place + 0.5)),
    y: runs.flat().map((place) => figures[place]),
    hovertemplate: `%{x|${WHEN}}<br><b>%{y}</b> ${unit}<extra></extra>`,
  };
  return [...areas, hover];
}

// Zero has a tint of its own, which tells it from unknown.
function heatmapTrace({ rows, top, unit }, timing, timeAt) {
  const bridgedOver = (figures) => {
    const filled = [...figures];
    for (const run of runsOf(figures, timing)) {
      for (let place = run[0]; place <= run.at(-1); place++) filled[place] ??= filled[place - 1];
    }
    return filled;
  };
  const z = Object.values(rows).map(bridgedOver);
  return {
    type: "heatmap",
    x: [...z[0].keys(), z[0].length].map(timeAt),
    y: Object.keys(rows),
    z,
    zmin: 0,
    zmax: top,
    ygap: 2,
    colorscale: [[0, faded("muted", 0.14)], [1, token("muted")]],
    showscale: false,
    hoverongaps: false,
    hovertemplate: `%{x|${WHEN}}<br>%{y}: <b>%{z}</b> ${unit}<extra></extra>`,
  };
}

// `draw` gives a panel's traces, and the scale of each of its axes.
function panelsFigure(panels, list, plot, draw) {
  const whole = plot.getBoundingClientRect();
  const layout = { ...baseLayout({ width: whole.width, height: whole.height }), margin: { l: 0, r: 0, t: 0, b: 0, autoexpand: false }, hovermode: "closest" };
  const data = panels.flatMap((panel, place) => {
    const box = list.children[place].getBoundingClientRect();
    const [x, y] = ["x", "y"].map((name) => (place ? name + (place + 1) : name));
    const suffix = x.slice(1);
    const { traces, time, scale } = draw(panel);
    layout[`xaxis${suffix}`] = axis({
      type: "date",
      anchor: y,
      domain: [box.left + INSET.left, box.right - INSET.right].map((at) => (at - whole.left) / whole.width),
      tickangle: 0,
      nticks: 4,
      ticklabelstandoff: 3,
      ticks: "",
      ...time,
    });
    layout[`yaxis${suffix}`] = axis({
      anchor: x,
      domain: [box.bottom - INSET.bottom, box.top + INSET.top].map((at) => (whole.bottom - at) / whole.height),
      ticklabelstandoff: 4,
      ticks: "",
      ...scale,
    });
    return traces.map((trace) => ({ ...trace, xaxis: x, yaxis: y }));
  });
  return { data, layout };
}

const upTo = (top) => ({ range: [-0.02 * top, 1.04 * top], nticks: 4, showgrid: true });

export function useFigure(figures, list, plot) {
  const { since, step, panels } = figures;
  const timeAt = (place) => wallClock(since + place * step);
  return panelsFigure(panels, list, plot, (panel) => {
    const rows = Object.values(panel.rows);
    const time = { range: [0, rows[0].length].map(timeAt), tickformat: step < 3600 ? "%H:%M" : "%-d %b" };
    if (rows.length === 1) return { time, scale: upTo(panel.top), traces: areaTraces(panel, figures, timeAt) };
    const scale = { type: "category", range: [rows.length - 0.5, -0.5], dtick: 1, tickfont: { size: 11 } };
    return { time, scale, traces: [heatmapTrace(panel, figures, timeAt)] };
  });
}

// Free GPUs ahead. Each step is a time, and the figure that holds from then on.
export function aheadFigure({ since, until, panels }, list, plot) {
  return panelsFigure(panels, list, plot, ({ top, steps }) => {
    const points = [...steps, [until, steps.at(-1)[1]]];
    const trace = {
      type: "scatter",
      mode: "lines",
      x: points.map(([at]) => wallClock(at)),
      y: points.map(([, free]) => free),
      line: { shape: "hv", color: token("accent"), width: 1.5 },
      fill: "tozeroy",
      fillcolor: faded("accent", 0.16),
      hovertemplate: `From %{x|${WHEN}}<br><b>%{y}</b> free<extra></extra>`,
    };
    const time = { range: [since, until].map(wallClock), tickformat: "%a", dtick: 86400e3, ticklabelmode: "period", showgrid: true };
    return { time, scale: { ...upTo(top), ...(top < 4 && { dtick: 1 }) }, traces: [trace] };
  });
}
