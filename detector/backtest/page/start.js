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

  function choose(number) {
    if (!(number in report.incidents)) return false;
    showIncident(report, number);
    timeline.reveal(number, false);
    return true;
  }

  function followLink() {
    const followed = choose(Number(location.hash.replace("#incident-", "")));
    if (followed) byId("incidents").scrollIntoView();
    return followed;
  }

  if (byId("incidents")) {
    document.querySelectorAll("nav button").forEach((button) => (button.onclick = () => choose(Number(button.value))));
    byId("locate").onclick = () => {
      timeline.reveal(timeline.chosen, true);
      byId("timeline").scrollIntoView({ block: "nearest" });
    };
    addEventListener("hashchange", followLink);
    if (!followLink()) choose(Number(Object.keys(report.incidents)[0]));
  }
  matchMedia("(prefers-color-scheme: dark)").onchange = () => choose(timeline.chosen) || timeline.redraw();
  document.body.dataset.drawn = "true";
}

start();
