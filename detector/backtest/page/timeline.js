// The score over time. Each lane is thinned again for the range in view, so zooming in reveals more.

const LANES_AT_ONCE = 4;
const STRETCHES = 700; // about one for each pixel
const MOST_MARKS = 300;
const HOVER_WIDTH = 40; // characters, to fit a phone
const LINEAR_UP_TO = 3; // scores run from about -3 to a million, so the scale is logarithmic beyond this
const TICKS = [0, 3, 10, 30, 100, 1e3, 1e4, 1e5, 1e6];

const scaled = (score) => (score === null ? null : Math.asinh(score / LINEAR_UP_TO));

/** The places of the lowest and highest score in each stretch of the range, of one point beyond each end, and of gaps. */
function inView(lane, [from, to]) {
  const { x, score } = lane;
  const first = Math.max(x.findLastIndex((value) => value < from), 0);
  const after = x.findIndex((value) => value > to);
  const last = after < 0 ? x.length - 1 : after;
  const stretches = new Map();
  for (let place = first; place <= last; place++) {
    const stretch = Math.floor(((x[place] - from) / (to - from)) * STRETCHES);
    if (!stretches.has(stretch)) stretches.set(stretch, {});
    const kept = stretches.get(stretch);
    if (score[place] === null) kept.gap = place;
    else {
      if (!(score[kept.low] <= score[place])) kept.low = place;
      if (!(score[kept.high] >= score[place])) kept.high = place;
    }
  }
  return [...new Set([...stretches.values()].flatMap(Object.values))].sort((a, b) => a - b);
}

class Timeline {
  constructor(report, onChoose) {
    this.report = report;
    this.onChoose = onChoose;
    this.lanes = this.found = report.timeline.lanes;
    this.first = 0;
    this.zooms = new Map();
    byId("chooser").hidden = this.lanes.length <= LANES_AT_ONCE;
    byId("reset").onclick = () => { this.zooms.clear(); this.redraw(); };
    byId("previous").onclick = () => this.turnTo(this.first - LANES_AT_ONCE);
    byId("next").onclick = () => this.turnTo(this.first + LANES_AT_ONCE);
    byId("filter").oninput = () => this.filter(byId("filter").value);
    this.turnTo(0);
  }

  filter(text) {
    byId("filter").value = text;
    this.found = this.lanes.filter((lane) => searchable(lane.name).includes(searchable(text)));
    this.turnTo(0);
  }

  turnTo(first) {
    const count = this.found.length;
    this.first = Math.max(Math.min(first, count - LANES_AT_ONCE), 0);
    this.shown = this.found.slice(this.first, this.first + LANES_AT_ONCE);
    byId("position").textContent = count ? `${this.first + 1} to ${this.first + this.shown.length} of ${count}` : "No lane has that name";
    byId("previous").disabled = this.first === 0;
    byId("next").disabled = this.first + LANES_AT_ONCE >= count;
    empty(byId("lanes"));
    this.charts = this.shown.map((lane) => this.addLane(lane));
    this.redraw();
    this.charts.forEach((chart, place) => this.listen(chart, this.shown[place]));
  }

  addLane(lane) {
    const count = lane.incidents.length;
    const missed = lane.misses.length ? `, ${lane.misses.length} missed` : "";
    const remark = element("span", "quiet", `${count ? count.toLocaleString("en") : "no"} incident${count > 1 ? "s" : ""}${missed}`);
    const caption = lane.name ? [element("figcaption", "", element("b", "", lane.name), " ", remark)] : [];
    const chart = element("div", "chart");
    byId("lanes").append(element("figure", "lane", ...caption, chart));
    return chart;
  }

  listen(chart, lane) {
    chart.on("plotly_relayout", (change) => {
      const { range, r2l } = chart._fullLayout.xaxis;
      if ("xaxis.range[0]" in change || "xaxis.range[1]" in change || "xaxis.range" in change) this.zoom(lane, range.map((end) => r2l(end)));
    });
    chart.on("plotly_doubleclick", () => byId("reset").click());
    chart.on("plotly_click", ({ points }) => ["incidents", "misses"].includes(points[0].data.name) && this.onChoose(points[0].customdata));
  }

  /** Lanes that cover the same time zoom together. */
  zoomOwner(lane) {
    return this.report.timeline.range ? this : lane;
  }

  zoom(lane, range) {
    this.zooms.set(this.zoomOwner(lane), range);
    this.redraw();
  }

  get isZoomed() {
    return this.zooms.size > 0;
  }

  /** Turn to the first lane that passes the test, and mark it. */
  bring(isWanted) {
    const lane = (this.lane = this.lanes.find(isWanted));
    if (lane && !this.found.includes(lane)) this.filter("");
    if (lane && !this.shown.includes(lane)) this.turnTo(this.found.indexOf(lane));
    return lane;
  }

  /** Show the whole of a machine's lane. */
  showMachine(name) {
    this.zooms.clear();
    this.bring((lane) => lane.name === name);
    this.redraw();
  }

  /** Show the lane of an incident or a missed fault, and perhaps zoom to it. Any earlier zoom ends. */
  reveal(name, zoomed) {
    const has = (marks, kind) => marks.some(({ number }) => name === `${kind}-${number}`);
    this.chosen = name;
    this.zooms.clear();
    const lane = this.bring(({ incidents, misses }) => has(incidents, "incident") || has(misses, "fault"));
    const { view } = this.report.subjects[name];
    if (zoomed && view) this.zoom(lane, view);
    else this.redraw();
  }

  redraw() {
    byId("reset").disabled = !this.isZoomed;
    this.charts.forEach((chart, place) => {
      chart.parentElement.classList.toggle("chosen", this.shown[place] === this.lane);
      this.drawLane(chart, this.shown[place], place === this.shown.length - 1);
    });
  }

  drawLane(chart, lane, isLast) {
    const { report } = this;
    const range = this.zooms.get(this.zoomOwner(lane)) ?? report.timeline.range ?? lane.range;
    const places = inView(lane, range);
    const highest = Math.max(3 * report.threshold, ...places.map((place) => lane.score[place] ?? 0));
    const top = scaled(highest) * 1.32;
    const bottom = scaled(-3);
    const labelled = isLast || !report.timeline.range;
    const height = (this.lanes.length === 1 ? 220 : 88) + (labelled ? 34 : 0);
    const spans = (name, fill, all) => this.bands(name, colour(fill), all, range, [bottom, top]);
    const inset = (top - bottom) * (this.lanes.length === 1 ? 0.06 : 0.12);
    const traces = [
      spans("warming", "warming", [lane.warming]),
      spans("faults", "fault", lane.faults),
      spans("silences", "silence", lane.incidents.filter(({ kind }) => kind === "no_data").map(({ span }) => span)),
      this.scores(lane, places, { name: "score", mode: "lines", line: { color: colour("score"), width: 1 } }),
      this.scores(lane, places.filter((place) => lane.alarm[place]), { name: "alarms", mode: "markers", marker: { color: colour("alarm"), size: 3 } }),
      this.misses(lane, range, bottom + inset),
      ...this.incidents(lane, range, top - inset),
    ];
    const ticks = TICKS.filter((tick, place) => highest < 300 || place % 2 === 0 && (highest < 3e4 || tick !== 10));
    const ticktext = ticks.map((tick) => tick.toLocaleString("en", { notation: "compact" }));
    const warmShare = (Math.min(lane.warming[1], range[1]) - Math.max(lane.warming[0], range[0])) / (range[1] - range[0]);
    const warmLabel = { text: "warm-up", x: onAxis(report, Math.min(lane.warming[1], range[1])), xanchor: "right", yref: "paper", y: 1, showarrow: false };
    const y = scaled(report.threshold);
    draw(chart, traces, {
      height,
      margin: { l: 34, r: 12, t: 2, b: labelled ? 38 : 4 },
      xaxis: { ...timeAxis(report, range), automargin: false, ...(labelled ? {} : { showticklabels: false, ticks: "" }) },
      yaxis: axis({ range: [bottom, top], tickvals: ticks.map(scaled), ticktext, fixedrange: true, showgrid: false, automargin: false }),
      shapes: [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { color: colour("quiet"), width: 0.7, dash: "dot" } }],
      annotations: warmShare * chart.clientWidth > 70 ? [warmLabel] : [],
    }, { doubleClick: false });
  }

  scores(lane, places, style) {
    const customdata = places.map((place) => lane.score[place]);
    const x = places.map((place) => onAxis(this.report, lane.x[place]));
    return { x, y: customdata.map(scaled), customdata, hovertemplate: "%{x}<br>score %{customdata:,}<extra></extra>", ...style };
  }

  /** One filled shape for any number of spans. Its outline keeps a short span visible. */
  bands(name, fill, spans, [from, to], [bottom, top]) {
    const visible = spans.filter(([start, end]) => end >= from && start <= to).map(([start, end]) => [Math.max(start, from), Math.min(end, to)]);
    const x = visible.flatMap(([start, end]) => [start, start, end, end, start, null].map((value) => onAxis(this.report, value)));
    const y = visible.flatMap(() => [bottom, top, top, bottom, bottom, null]);
    const [color, opacity] = [fill.slice(0, 7), parseInt(fill.slice(7), 16) / 255]; // so that overlaps are no darker
    return { name, x, y, opacity, mode: "lines", fill: "toself", fillcolor: color, line: { color, width: 1 }, hoverinfo: "skip" };
  }

  /** A mark at the start of each fault that raised no page. */
  misses(lane, [from, to], y) {
    const visible = lane.misses.filter(({ span }) => span[1] >= from && span[0] <= to);
    const names = visible.map(({ number }) => `fault-${number}`);
    return {
      name: "misses",
      x: visible.map(({ span }) => onAxis(this.report, Math.max(span[0], from))),
      y: visible.map(() => y),
      customdata: names,
      hovertext: names.map((name) => plain(this.report.subjects[name].why, HOVER_WIDTH)),
      hoverinfo: "text",
      mode: "markers",
      cliponaxis: false,
      marker: { symbol: "diamond", size: 11, opacity: 1, color: colour("missed"), line: { color: names.map((name) => colour(name === this.chosen ? "ink" : "card")), width: 1.5 } },
    };
  }

  /** A bar for as long as each incident lasted, and a numbered mark where it fired. */
  incidents(lane, [from, to], y) {
    const { report } = this;
    const visible = lane.incidents.filter(({ span }) => span[1] >= from && span[0] <= to);
    const bars = [false, true].map((isFalse) => {
      const x = visible.filter((incident) => incident.false === isFalse).flatMap(({ span }) => [...span, null].map((value) => onAxis(report, value)));
      return { x, y: x.map(() => y), mode: "lines", line: { color: colour(isFalse ? "false" : "alarm"), width: 4 }, hoverinfo: "skip" };
    });
    const isChosen = (number) => this.chosen === `incident-${number}`;
    const every = Math.ceil(visible.length / MOST_MARKS);
    const marked = visible.filter(({ number }, place) => place % every === 0 || isChosen(number));
    const numbered = marked.length <= 40;
    const marks = {
      name: "incidents",
      x: marked.map(({ span }) => onAxis(report, Math.max(span[0], from))),
      y: marked.map(() => y),
      customdata: marked.map(({ number }) => `incident-${number}`),
      text: marked.map(({ number }) => (numbered || isChosen(number) ? String(number) : "")),
      hovertext: marked.map(({ number }) => plain(report.subjects[`incident-${number}`]?.summary ?? `incident ${number}`, HOVER_WIDTH)),
      hoverinfo: "text",
      mode: "markers+text",
      cliponaxis: false,
      textfont: { color: colour("on-mark"), size: 10, weight: 600 },
      marker: {
        size: marked.map(({ number }) => (numbered || isChosen(number) ? Math.max(17, 5 + 6.5 * String(number).length) : 7)),
        opacity: 1,
        color: marked.map((incident) => colour(incident.false ? "false" : "alarm")),
        line: { color: marked.map(({ number }) => colour(isChosen(number) ? "ink" : "card")), width: 1.5 },
      },
    };
    return [...bars, marks];
  }
}
