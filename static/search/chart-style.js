// The page's colours and type, in the forms that Plotly takes.

export const token = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// `share` of a token's colour, over the card's.
export function faded(name, share) {
  const channel = (hex, at) => parseInt(hex.slice(at, at + 2), 16);
  const [colour, surface] = [token(name), token("surface")];
  return `rgb(${[1, 3, 5].map((at) => Math.round(share * channel(colour, at) + (1 - share) * channel(surface, at)))})`;
}

export function look(name) {
  const pattern = (shape, fgcolor, bgcolor) => ({ shape, fgcolor, bgcolor, size: 6, solidity: 0.25 });
  return {
    ours: { fill: faded("busy", 0.8), line: token("muted") },
    busy: { fill: faded("busy", 0.45), line: token("busy") },
    free: { fill: token("accent"), line: token("accent"), text: token("on") },
    room: { fill: faded("accent", 0.16), line: token("accent") },
    idle: { fill: token("sunken"), line: token("busy") },
    blocked: { fill: token("warn-tint"), line: token("amber"), pattern: pattern("/", faded("amber", 0.6), token("warn-tint")) },
    offline: { fill: token("surface"), line: token("busy"), pattern: pattern("x", faded("busy", 0.45), token("surface")) },
  }[name];
}

export const figure = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 2 });
export const shortFigure = (value) => (value < 10000 ? figure(value) : value.toLocaleString("en-US", { notation: "compact" }));

// Plotly knows no time zones, so it is given the reader's wall-clock time.
export const wallClock = (seconds) => (seconds - 60 * new Date(1000 * seconds).getTimezoneOffset()) * 1000;

export const axis = (more) => ({ fixedrange: true, zeroline: false, showgrid: false, gridcolor: token("line"), ...more });

export const baseLayout = (frame) => ({
  ...frame,
  paper_bgcolor: "rgba(0,0,0,0)",
  plot_bgcolor: "rgba(0,0,0,0)",
  font: { family: token("sans"), size: 12, color: token("muted") },
  hoverlabel: { bgcolor: token("surface"), bordercolor: token("edge"), font: { family: token("sans"), size: 12, color: token("text") } },
  showlegend: false,
  dragmode: false,
});
