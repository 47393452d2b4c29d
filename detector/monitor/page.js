"use strict";
// Keeps the page fresh in place, so that typed text, focus, selection and scroll stay. Says so when it cannot.

const LIVE = ["verdict", "notices", "states", "list", "about"];
const REFRESH = 1000 * Number(document.body.dataset.refresh);
const PATIENCE = 2 * REFRESH;
const TYPING_PAUSE = 200;
const REST = 15; // a page that is costly to make is asked for less often: after so many times as long as it took

const byId = (id) => document.getElementById(id);
const box = document.querySelector("input");
let heard = Date.now();
let title = document.title;
let failure = "";
let pause = REFRESH;
let request, timer;

/** Make a node like its fresh copy, with as few changes as possible. Elements are known by their ids. */
function update(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || node.getAttribute(name) === fresh.getAttribute(name)) continue; // the reader opens and closes
    if (fresh.hasAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
    else node.removeAttribute(name);
  }
  const spare = [...node.childNodes];
  const wanted = [...fresh.childNodes].map((child) => {
    const place = spare.findIndex((old) => old.nodeName === child.nodeName && old.id === child.id);
    if (place < 0) return child;
    const [old] = spare.splice(place, 1);
    update(old, child);
    return old;
  });
  spare.forEach((old) => old.remove());
  // A node that is moved loses its focus and selection, so the others move around the one that has them.
  const held = getSelection().isCollapsed ? document.activeElement : getSelection().anchorNode;
  const pivot = wanted.findIndex((child) => child.parentNode === node && child.contains(held));
  for (let place = pivot - 1; place >= 0; place--) {
    if (wanted[place].nextSibling !== wanted[place + 1]) wanted[place + 1].before(wanted[place]);
  }
  for (let place = pivot + 1; place < wanted.length; place++) {
    const next = place ? wanted[place - 1].nextSibling : node.firstChild;
    if (next !== wanted[place]) node.insertBefore(wanted[place], next);
  }
}

/** The keys in view stay where they are on the screen, whatever comes or goes above them. */
function show(page) {
  const top = (row) => row.getBoundingClientRect().top;
  const isScrolled = top(byId("list")) < 0;
  const inView = [...document.querySelectorAll(".machine")].filter((row) => row.getBoundingClientRect().bottom > 0 && top(row) < innerHeight);
  const before = new Map(inView.map((row) => [row, top(row)]));
  LIVE.forEach((id) => update(byId(id), page.getElementById(id)));
  const moves = inView.filter((row) => row.isConnected).map((row) => top(row) - before.get(row)).sort((a, b) => a - b);
  if (isScrolled && moves.length > 2) scrollBy(0, moves[moves.length >> 1]);
  title = page.title;
}

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const began = Date.now();
  const own = (request = new AbortController());
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.any([own.signal, AbortSignal.timeout(6 * REFRESH)]) });
    const text = await answer.text();
    const page = new DOMParser().parseFromString(text, "text/html");
    if (answer.ok && LIVE.every((id) => page.getElementById(id))) {
      show(page);
      [heard, failure] = [Date.now(), ""];
      pause = Math.min(Math.max(REFRESH, REST * (heard - began)), 3 * REFRESH);
    } else failure = `The detector's address gives no status (${answer.status}).`;
  } catch {
    if (own.signal.aborted) return;
    failure = "The detector is not answering.";
  }
  showAge();
  timer = setTimeout(refresh, pause);
}

function showAge() {
  const seconds = Math.max(0, Math.floor((Date.now() - heard) / 1000));
  const age = seconds < 120 ? `${seconds} s` : seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
  // A hidden tab's timers are slowed, so there only a request that failed is a sign.
  const isLost = Boolean(failure) || (!document.hidden && Date.now() - heard > pause + PATIENCE);
  document.body.classList.toggle("lost", isLost);
  document.title = isLost ? "detector: not answering" : title;
  byId("age").textContent = `· updated ${age} ago`;
  byId("lost").hidden = !isLost;
  byId("lost").textContent = isLost ? `${failure || "The detector is not answering."} What you see is ${age} old.` : "";
  if (isLost) byId("condition").textContent = "Not answering";
}

function search(delay) {
  const address = new URL(location);
  address.searchParams.delete("offset");
  if (box.value) address.searchParams.set("key", box.value);
  else address.searchParams.delete("key");
  history.replaceState(null, "", address);
  clearTimeout(timer);
  timer = setTimeout(refresh, delay);
}

box.oninput = () => search(TYPING_PAUSE);
box.form.onsubmit = (event) => {
  event.preventDefault();
  search(0);
};
// The newer clipboard interface needs TLS, which the port does not have.
addEventListener("click", ({ target }) => {
  if (!target.matches(".command button")) return;
  getSelection().selectAllChildren(target.previousElementSibling);
  if (document.execCommand("copy")) target.textContent = "Copied";
});
// Left to itself, a browser copies a no-break space as a plain one, which would name another key.
addEventListener("copy", (event) => {
  const range = getSelection().rangeCount ? getSelection().getRangeAt(0) : null;
  if (!range?.commonAncestorContainer.parentElement?.closest(".command")) return;
  event.clipboardData.setData("text/plain", range.toString());
  event.preventDefault();
});
document.onvisibilitychange = () => document.hidden || refresh();
setInterval(showAge, 1000);
showAge();
timer = setTimeout(refresh, REFRESH);
