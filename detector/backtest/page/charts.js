"use strict";
// What all charts share. Users' text enters the page only through textContent and plain().

const byId = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

const isTouch = () => matchMedia("(pointer: coarse)").matches;

/** The same for texts that differ only in case, width or spacing. */
const searchable = (text) => text.normalize("NFKC").toLowerCase().replace(/[\s\p{Cf}]/gu, "");

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/** Text that Plotly will not read as markup, in lines of at most this many characters. */
function plain(text, length) {
  const lines = text.match(new RegExp(`.{1,${length}}(?= |$)|.{${length}}`, "gu")) ?? [];
  return lines.map((line) => line.replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`)).join("<br>");
}

/** Each entry is the class of a mark, and what it means. */
function legend(...entries) {
  return element("ul", "legend", ...entries.filter(Boolean).map(([mark, text]) => element("li", "", element("i", mark), text)));
}

/** Plotly shifts a time given as a number into the reader's zone, and leaves text alone. */
function onAxis(report, x) {
  if (!report.timed || x === null) return x;
  const microseconds = Number.isInteger(x) ? "" : String(Math.floor((x - Math.floor(x)) * 1000)).padStart(3, "0");
  return new Date(Math.floor(x)).toISOString().slice(0, -1) + microseconds;
}

function axis(settings) {
  return { gridcolor: colour("line"), linecolor: colour("line"), zeroline: false, automargin: true, ...settings };
}

function timeAxis(report, range) {
  const kind = report.timed ? { type: "date", hoverformat: "%Y-%m-%d %H:%M:%S" } : { type: "linear", tickprefix: "#", tickformat: "d" };
  return axis({ ...kind, range: range.map((x) => onAxis(report, x)), showgrid: false, showline: true, ticks: "outside", tickcolor: colour("line"), tickangle: 0 });
}

function draw(chart, traces, layout, config) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("quiet") };
  const hoverlabel = { bgcolor: colour("card"), bordercolor: colour("line"), font: { ...font, size: 12, color: colour("ink") } };
  const look = { font, hoverlabel, paper_bgcolor: "transparent", plot_bgcolor: "transparent", showlegend: false, hovermode: "closest" };
  look.dragmode = isTouch() ? false : "zoom"; // a finger scrolls the page
  chart.style.height = `${layout.height}px`;
  chart.drawn = Plotly.react(chart, traces, { ...look, ...layout }, { displayModeBar: false, showTips: false, responsive: true, ...config });
}

/** A chart that is purged while it is being drawn throws. */
function empty(container) {
  container.querySelectorAll(".js-plotly-plot").forEach((chart) => chart.drawn.then(() => Plotly.purge(chart)));
  container.replaceChildren();
}
