// The close-up of one incident.

const ELLIPSE_SIDES = 96;
const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom"; // a finger scrolls the page

/** As many digits as it takes to tell the observed value from the expected one. */
function readings(observed, expected) {
  const written = (digits) => [observed, expected].map((value) => (value === null ? "–" : String(Number(value.toPrecision(digits)))));
  let digits = 4;
  while (digits < 15 && observed !== expected && new Set(written(digits)).size === 1) digits++;
  return written(digits);
}

function showBlame(sensors) {
  byId("blame").hidden = sensors.every(({ observed }) => observed === null);
  byId("blame").tBodies[0].replaceChildren(...sensors.map(({ name, observed, expected, share }) => {
    const percent = `${Math.round(100 * share)}%`;
    const row = element("tr", "", ...[name, ...readings(observed, expected), percent].map((text) => element("td", "", text)));
    row.style.setProperty("--share", percent);
    return row;
  }));
}

/** The band around the expected values, in one piece for each unbroken stretch. */
function band(x, trace) {
  const stretches = [[]];
  trace.expected.forEach((value, place) => (value === null ? stretches.push([]) : stretches.at(-1).push(place)));
  const outline = stretches.flatMap((places) => [
    ...places.map((place) => [x[place], trace.expected[place] + trace.band]),
    ...places.reverse().map((place) => [x[place], trace.expected[place] - trace.band]),
    [null, null],
  ]);
  return { x: outline.map(([x]) => x), y: outline.map(([, y]) => y), mode: "none", fill: "toself", fillcolor: colour("band"), hoverinfo: "skip" };
}

function showTrace(report, incident, trace) {
  const key = (kind, text) => element("li", "", element("i", `stroke ${kind}`), text);
  const legend = element("ul", "legend", key("observed", "observed"), key("expected", "expected, by earlier healthy records"));
  const chart = element("div", "chart");
  byId("traces").append(element("figure", "", element("figcaption", "", trace.name, legend), chart));
  const x = trace.x.map((value) => onAxis(report, value));
  const series = (name, ink) => ({ name, x, y: trace[name], mode: "lines", line: { color: colour(ink), width: 1.1 }, hovertemplate: `%{x}<br>${name} %{y}<extra></extra>` });
  const [start, end] = incident.span.map((value) => onAxis(report, value));
  const last = trace.x.at(-1) > incident.span[0] ? trace.x.at(-1) : incident.span[1];
  const upright = { yref: "paper", y0: 0, y1: 1, x0: start, layer: "below" };
  draw(chart, [band(x, trace), series("expected", "expected"), series("observed", "ink")], {
    dragmode,
    height: incident.traces.length === 1 ? 265 : 150,
    margin: { l: 40, r: 8, t: 4, b: 36 },
    xaxis: timeAxis(report, [trace.x[0], last]),
    yaxis: axis({ type: "linear" }),
    shapes: [
      { ...upright, type: "rect", x1: end, fillcolor: colour("during"), line: { width: 0 } },
      { ...upright, type: "line", x1: start, line: { color: colour("alarm"), width: 1.5 } },
    ],
  }, { doubleClick: "reset" });
}

function showPair({ names, centre, radii, healthy, offending }) {
  const angles = Array.from({ length: ELLIPSE_SIDES + 1 }, (_, side) => (2 * Math.PI * side) / ELLIPSE_SIDES);
  const outline = centre.map((middle, i) => angles.map((angle) => middle + radii[0][i] * Math.cos(angle) + radii[1][i] * Math.sin(angle)));
  const dots = (name, [y, x], ink, size) => ({ name, x, y, mode: "markers", marker: { color: colour(ink), size }, hoverinfo: "x+y" });
  const titled = (name) => axis({ type: "linear", title: { text: plain(name, 36), standoff: 6 }, showline: true });
  byId("pair").querySelector("figcaption").textContent = `${names[0]} against ${names[1]}`;
  draw(byId("pair").querySelector(".chart"), [
    { name: "ellipse", y: outline[0], x: outline[1], mode: "lines", fill: "toself", fillcolor: colour("band"), line: { color: colour("expected"), width: 1.5 }, hoverinfo: "skip" },
    dots("healthy", healthy, "healthy", 4),
    dots("offending", offending, "alarm", 4.5),
  ], { dragmode, height: 330, margin: { l: 46, r: 8, t: 8, b: 40 }, xaxis: titled(names[1]), yaxis: titled(names[0]) }, { doubleClick: "autosize" });
}

function showIncident(report, number) {
  const incident = report.incidents[number];
  const button = byId(`incident-${number}`);
  const list = button.closest("ol");
  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  button.setAttribute("aria-current", "true");
  list.scrollTop = Math.min(button.offsetTop, Math.max(list.scrollTop, button.offsetTop + button.offsetHeight - list.clientHeight));
  byId("summary").textContent = incident.summary;
  byId("facts").textContent = incident.facts + (incident.traces.length ? "" : " Too few healthy records came before it to draw.");
  showBlame(incident.sensors);
  byId("pair").hidden = !incident.pair;
  empty(byId("traces"));
  incident.traces.forEach((trace) => showTrace(report, incident, trace));
  if (incident.pair) showPair(incident.pair);
}
