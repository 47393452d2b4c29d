// Unpack the plotting library and the data, and wire the page together.

async function unpack(id) {
  const bytes = Uint8Array.from(atob(byId(id).textContent), (char) => char.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

async function start() {
  document.head.append(element("script", "", await unpack("library")));
  const report = JSON.parse(await unpack("data"));
  byId("loading").hidden = true;
  const timeline = new Timeline(report, choose);
  const ofWorst = report.timeline.lanes.flatMap(({ incidents }) => incidents.map(({ number }) => `incident-${number}`));
  const first = [...ofWorst, ...Object.keys(report.subjects)].find((name) => name in report.subjects);

  function show(name) {
    showCloseUp(report, name);
    timeline.reveal(name, timeline.isZoomed);
  }

  /** Show an incident or a missed fault, put it in the address, and bring it onto the screen. */
  function choose(name) {
    if (!Object.hasOwn(report.subjects, name)) return false;
    if (location.hash !== `#${name}`) history.pushState(null, "", `#${name}`);
    show(name);
    const article = document.querySelector("article");
    article.scrollIntoView({ block: article.offsetHeight > innerHeight ? "start" : "nearest" });
    return true;
  }

  function followAddress() {
    if (!choose(location.hash.slice(1)) && first) show(first);
  }

  // A link to the address that is already shown would do nothing by itself.
  addEventListener("click", (event) => {
    const { target } = event;
    const link = target.closest("a[href^='#']");
    const name = link ? link.hash.slice(1) : target.closest("nav button")?.id;
    if (name && !(event.ctrlKey || event.metaKey || event.shiftKey) && choose(name)) event.preventDefault();
    if (target.id === "locate") timeline.reveal(timeline.chosen, true);
    else if (target.matches(".machine")) timeline.showMachine(target.textContent);
    else return;
    byId("lanes").querySelector(".chosen").scrollIntoView({ block: "center" });
  });
  addEventListener("hashchange", followAddress);
  followAddress();
  const named = new Set(report.timeline.lanes.map((lane) => lane.name));
  document.querySelectorAll(".machine").forEach((button) => named.has(button.textContent) || button.replaceWith(button.textContent));
  matchMedia("(prefers-color-scheme: dark)").onchange = () => {
    if (timeline.chosen) showCloseUp(report, timeline.chosen);
    timeline.redraw();
  };
  document.body.dataset.drawn = "true";
}

start();
