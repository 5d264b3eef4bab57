// Stacked areas over time, one panel above the other. Times arrive in seconds.
import { axis, baseLayout, figure, look, shortFigure, token, wallClock } from "./chart-style.js";

const MARGIN = { l: 40, t: 4, b: 24 };
const TITLE_HEIGHT = 24;
const LEAST_SECONDS = 3600;

const below = (heights, band) => heights.slice(0, band).reduce((total, height) => total + height, 0);

// Stretches without a gap. Each lasts to the end of its last step; the one still going ends at the present figures.
function stretches(points, { step, until }, present) {
  const found = [];
  for (const point of points) {
    if (point[0] - found.at(-1)?.at(-1)[0] <= step) found.at(-1).push(point);
    else found.push([point]);
  }
  return found.map((stretch) => {
    const [at, heights] = stretch.at(-1);
    const isGoing = stretch === found.at(-1) && until - at <= 2 * step;
    return [...stretch, isGoing ? [until, present] : [at + step, heights]];
  });
}

// Plotly's own stacking joins the two sides of a gap, so each stretch of a band is a closed outline.
function bandTraces(parts, band, style) {
  const edge = (stretch, upTo) => stretch.map(([at, heights]) => [wallClock(at), below(heights, upTo)]);
  const line = (points) => ({ type: "scatter", mode: "lines", hoverinfo: "skip", x: points.map(([x]) => x), y: points.map(([, y]) => y) });
  const outlines = parts.flatMap((stretch) => [...edge(stretch, band + 1), ...edge(stretch, band).reverse(), [null, null]]);
  const tops = parts.flatMap((stretch) => [...edge(stretch, band + 1), [null, null]]);
  return [
    { ...line(outlines), line: { width: 0 }, fill: "toself", fillcolor: style.fill, ...(style.pattern && { fillpattern: style.pattern }) },
    { ...line(tops), line: { width: 1, color: style.line } },
  ];
}

function hoverTrace(points, bands) {
  const words = (heights) => bands.map(([title], band) => `<b>${figure(heights[band])}</b> ${title}`).reverse().join("<br>");
  return {
    type: "scatter",
    mode: "markers",
    marker: { opacity: 0 },
    x: points.map(([at]) => wallClock(at)),
    y: points.map(([, heights]) => below(heights, bands.length) / 2),
    text: points.map(([, heights]) => words(heights)),
    hovertemplate: "%{x|%a %-d %b, %H:%M}<br>%{text}<extra></extra>",
  };
}

// The present figure beside each band, moved apart where bands are thin.
function edgeLabels(present, bands, top, pixels, isNarrow) {
  const room = ((isNarrow ? 30 : 16) * top) / pixels;
  const labels = bands.flatMap(([title], band) => {
    const text = `<span style="color:${token("text")}"><b>${shortFigure(present[band])}</b></span>${isNarrow ? "<br>" : " "}${title}`;
    return present[band] ? [{ text, y: below(present, band) + present[band] / 2 }] : [];
  });
  let floor = room / 2;
  for (const label of labels) {
    label.y = Math.max(label.y, floor);
    floor = label.y + room;
  }
  let ceiling = top - room / 2;
  for (const label of [...labels].reverse()) {
    label.y = Math.min(label.y, ceiling);
    ceiling = label.y - room;
  }
  return labels.map((label) => ({ ...label, x: 1, xref: "paper", xanchor: "left", xshift: 4, align: "left", showarrow: false }));
}

function timeAxis({ since, until, panels }, isNarrow) {
  const start = Math.min(Math.max(since, Math.min(...panels.map(({ points }) => points[0][0]))), until - LEAST_SECONDS);
  const days = (until - start) / 86400;
  const tickformat = days < 3 ? (days > 1 ? "%a %H:%M" : "%H:%M") : days <= 7 ? "%a" : "%-d %b";
  const anchor = `y${panels.length > 1 ? panels.length : ""}`;
  return axis({ type: "date", range: [start, until].map(wallClock), tickformat, tickangle: 0, nticks: isNarrow ? 4 : 7, anchor });
}

export function historyFigure(figures, edges, frame) {
  const { bands, panels, resource } = figures;
  const isNarrow = frame.width < 400;
  const plotHeight = frame.height - MARGIN.t - MARGIN.b;
  const titleShare = panels.length > 1 ? TITLE_HEIGHT / plotHeight : 0;
  const margin = { ...MARGIN, r: isNarrow ? 110 : 160 };
  const layout = { ...baseLayout(frame), margin, hovermode: "x", xaxis: timeAxis(figures, isNarrow), annotations: [] };
  const data = panels.flatMap(({ simulated, points }, place) => {
    const suffix = place ? place + 1 : "";
    const present = edges[simulated ? "simulated" : "real"]?.[resource] ?? points.at(-1)[1];
    const parts = stretches(points, figures, present);
    const top = 1.04 * Math.max(...parts.flat().map(([, heights]) => below(heights, bands.length)));
    const domain = [1 - (place + 1) / panels.length, 1 - place / panels.length - titleShare];
    layout[`yaxis${suffix}`] = axis({ domain, range: [0, top], nticks: 5, showgrid: true, ticklabelstandoff: 4 });
    const labels = edgeLabels(present, bands, top, plotHeight * (domain[1] - domain[0]), isNarrow);
    layout.annotations.push(...labels.map((label) => ({ ...label, yref: `y${suffix}` })));
    if (titleShare) {
      const title = { text: simulated ? "Simulated" : "Real", font: { color: token(simulated ? "warn" : "text"), weight: 500 } };
      layout.annotations.push({ ...title, x: 0, y: domain[1], xref: "paper", yref: "paper", xanchor: "left", yanchor: "bottom", showarrow: false });
    }
    const used = [...bands.keys()].filter((band) => parts.flat().some(([, heights]) => heights[band]));
    const layers = used.map((band) => bandTraces(parts, band, look(bands[band][1])));
    const traces = [...layers.map(([area]) => area), ...layers.map(([, line]) => line).reverse(), hoverTrace(parts.flat(), bands)];
    return traces.map((trace) => ({ ...trace, yaxis: `y${suffix}` }));
  });
  return { data, layout };
}
