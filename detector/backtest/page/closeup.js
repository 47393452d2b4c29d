// The close-up of one incident or missed fault.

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

const hasAny = (values) => values.some((value) => value !== null);

/** A line through the values. One that has no neighbour gets a dot, or it would not show. */
function series(name, x, y, ink) {
  const size = y.map((value, place) => ((y[place - 1] ?? y[place + 1] ?? null) === null ? 3 : 0));
  const look = { line: { color: colour(ink), width: 1.2 }, marker: { color: colour(ink), size, opacity: 1, line: { width: 0 } } };
  return { name, x, y, mode: size.some((each, place) => each && y[place] !== null) ? "lines+markers" : "lines", ...look, hovertemplate: `%{x}<br>${name} %{y}<extra></extra>` };
}

/** The colour and the meaning of the stretch that is shaded. */
function shading({ kind }) {
  return { fault: ["fault", "known fault"], no_data: ["silence", "silence"] }[kind] ?? ["during", "incident open"];
}

function showTrace(report, subject, trace) {
  const chart = element("div", "chart");
  byId("traces").append(element("figure", "", element("figcaption", "", trace.name, element("span", "quiet", trace.input ? " (input)" : "")), chart));
  const x = trace.x.map((value) => onAxis(report, value));
  const [start, end] = subject.span.map((value) => onAxis(report, value));
  const upright = { yref: "paper", y0: 0, y1: 1, x0: start, layer: "below" };
  const fired = { ...upright, type: "line", x1: start, line: { color: colour("alarm"), width: 1.5 } };
  const y = [subject.sensors.find(({ name }) => name === trace.name)?.expected ?? null];
  const ring = { symbol: "circle-open", size: 9, color: colour("expected"), line: { width: 2 } };
  const said = { name: "said", x: [start], y, mode: "markers", marker: ring, hovertemplate: "the page expected %{y}<extra></extra>" };
  draw(chart, [series("expected", x, trace.expected, "expected"), series("observed", x, trace.observed, "ink"), said], {
    height: subject.traces.length === 1 ? 250 : 140,
    margin: { l: 46, r: 8, t: 4, b: 36 },
    xaxis: timeAxis(report, subject.view ?? [trace.x[0] - 1, trace.x.at(-1) + 1]),
    yaxis: axis({ type: "linear" }),
    shapes: [{ ...upright, type: "rect", x1: end, fillcolor: colour(shading(subject)[0]), line: { width: 0 } }, ...(subject.kind === "fault" ? [] : [fired])],
  }, { doubleClick: "reset" });
}

/** The names are in the page and not in the chart, where they could not wrap. */
function showPair({ kind, pair: { names, input, earlier, during, expected } }) {
  const dots = (name, { x, y }, ink, size) => ({ name, x, y, mode: "markers", marker: { color: colour(ink), size }, hoverinfo: "x+y" });
  const chart = element("div", "chart");
  byId("pair").append(
    element("figcaption", "", names[0], element("span", "quiet", input ? " against its input " : " against "), names[1]),
    chart,
    element("p", "quiet across", names[1]),
    legend(
      hasAny(earlier.y) && ["dot earlier", "earlier, with no alarm"],
      ["dot", kind === "fault" ? "in the fault" : "in the incident"],
      hasAny(expected.y) && ["dot expected", "expected then"],
    ),
  );
  const side = () => axis({ type: "linear", showline: true });
  const clouds = [dots("earlier", earlier, "earlier", 4), dots("expected", expected, "expected", 4), dots("during", during, "alarm", 4.5)];
  draw(chart, clouds, { height: 290, margin: { l: 46, r: 8, t: 8, b: 22 }, xaxis: side(), yaxis: side() }, { doubleClick: "autosize" });
}

function showCloseUp(report, name) {
  const subject = report.subjects[name];
  const button = byId(name);
  const list = byId("choices");
  list.querySelector("[aria-current]")?.removeAttribute("aria-current");
  button.setAttribute("aria-current", "true");
  const next = button.parentElement.nextElementSibling ?? button; // it stays in sight, so that one can click down the list
  list.scrollTop = Math.min(button.offsetTop, Math.max(list.scrollTop, next.offsetTop + next.offsetHeight - list.clientHeight));
  byId("summary").textContent = subject.summary;
  byId("facts").textContent = subject.facts;
  byId("why").hidden = !subject.why;
  const open = Object.assign(element("a", "", `Show incident ${subject.open}`), { href: `#incident-${subject.open}` });
  byId("why").replaceChildren(subject.why ?? "", ...(subject.open ? [" ", open] : []));
  byId("locate").hidden = !subject.view;
  showBlame(subject.sensors);
  byId("pair").hidden = !subject.pair;
  [byId("traces"), byId("pair")].forEach(empty);
  subject.traces.forEach((trace) => showTrace(report, subject, trace));
  const [shade, meaning] = shading(subject);
  if (subject.traces.length) {
    byId("traces").append(legend(
      ["stroke", "observed"],
      subject.traces.some((trace) => hasAny(trace.expected)) && ["stroke expected", "expected by the model"],
      subject.kind !== "fault" && ["upright", subject.kind === "no_data" ? "last heard" : "paged"],
      subject.sensors.some(({ expected }) => expected !== null) && ["mark ring said", "expected, as the page said"],
      [`area ${shade}`, meaning],
    ));
  }
  if (subject.pair) showPair(subject);
}
