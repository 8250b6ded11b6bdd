// The console's trends: they load from the server, follow the source, and a stretch of them can be labelled.
(() => {
  const root = document.getElementById("trends"), stretch = document.getElementById("stretch");
  if (!root) return;
  const FOLLOW_EVERY = 3000;
  const settings = () => JSON.parse(document.getElementById("window").dataset.window);
  const picker = document.getElementById("add-sensor"), episodes = document.getElementById("episode");
  let sensors = settings().sensors ?? [], other, earliest = -Infinity, followed = Date.now(), shown = settings().key;

  function loader(source, extra) {
    return (start, end) => {
      const query = new URLSearchParams({ source: source(), start, end, ...extra() });
      for (const name of sensors) query.append("sensor", name);
      return ask(`${root.dataset.url}?${query}`);
    };
  }

  const panel = new Panel(root, {
    ...settings(),
    load: loader(() => settings().source, () => settings().query ?? {}),
    onChoose: stretch ? offer : undefined,
    onDraw(data) {
      if (data.charts.length) sensors = data.charts.map((chart) => chart.name);
      // A source that has only just started would be squeezed into a corner.
      const first = data.charts[0]?.times[0];
      if (panel.atHome && first < panel.end && panel.share(first) > 0.2) {
        panel.home[0] = panel.start = earliest = first;
        panel.draw();
      }
      if (data.set) document.getElementById("set")?.replaceChildren(data.set);
      if (episodes && !other && data.charts.length) compare(true);
      else shareScales();
    },
  });

  /** An episode is drawn on the incident's scales, so as to compare them, unless that would flatten either. */
  function shareScales() {
    if (!other) return;
    const scales = new Map();
    for (const chart of other.data.charts) {
      const own = panel.data.charts.find(({ name }) => name === chart.name);
      if (!own) continue;
      const [a, b] = [panel.extent(own), other.extent(chart)], both = [Math.min(a[0], b[0]), Math.max(a[1], b[1])];
      if (both[1] - both[0] <= 3 * Math.min(a[1] - a[0], b[1] - b[0])) scales.set(chart.name, both);
    }
    for (const each of [panel, other]) Object.assign(each, { scales }).draw();
  }

  /** Show the chosen episode. Unasked, look for one whose samples are still to be had. */
  function compare(isUnasked) {
    const { source, start, end, label } = JSON.parse(episodes.value);
    const lead = Math.max((end - start) / 2, settings().shade[0] - settings().start);
    const fetched = loader(() => source, () => ({ bare: 1 }));
    const lanes = [{ name: "Label", marks: [[start, end, "label", label]] }];
    other = new Panel(document.getElementById("episode-trends").appendChild(document.createElement("div")), {
      start: Math.round(start - lead), end: Math.round(end + lead / 4), shade: [start, end],
      load: (first, last) => fetched(first, last).then((data) => ({ ...data, lanes })),
      onDraw(data) {
        if (isUnasked && !data.charts.length && episodes.selectedIndex < episodes.length - 1) {
          episodes.selectedIndex++;
          return compare(true);
        }
        if (isUnasked) {
          episodes.closest(".episode").hidden = !data.charts.length;
          document.getElementById("no-episode").hidden = Boolean(data.charts.length);
        }
        isUnasked = false;
        shareScales();
      },
    });
    other.root.parentNode.replaceChildren(other.root);
  }
  episodes?.addEventListener("change", () => compare(false));

  function offer(start, end) {
    panel.choose(start, end);
    for (const [field, time] of [[stretch.elements.start, start], [stretch.elements.end, end]]) {
      field.value = Times.field(time);
      field.dataset.exact = time;
    }
    stretch.hidden = false;
    stretch.elements.label?.focus({ preventScroll: true });
    stretch.scrollIntoView({ block: "nearest" });
  }

  if (stretch) {
    const chosen = () => [timeIn(stretch.elements.start), timeIn(stretch.elements.end)];
    const put = () => { stretch.hidden = true; panel.choose(); };
    const opener = document.getElementById("choose");
    opener.onclick = () => offer(...(panel.shade?.slice(0, 2) ?? [panel.start, panel.end]));
    stretch.addEventListener("input", () => chosen().every(Number.isFinite) && panel.choose(...chosen()));
    stretch.addEventListener("reset", put);
    stretch.addEventListener("keydown", ({ key }) => key === "Escape" && (stretch.reset(), opener.focus()));
    stretch.elements.zoom.onclick = () => {
      if (chosen().every(Number.isFinite)) panel.show(...chosen());
      put();
    };
  }

  picker?.addEventListener("change", () => {
    sensors = [picker.value, ...sensors.filter((name) => name !== picker.value)].slice(0, 12);
    picker.selectedIndex = 0;
    for (const each of [panel, other]) each?.show(each.start, each.end);
  });

  for (const button of document.querySelectorAll("[data-span]")) {
    button.onclick = () => panel.show(settings().end - button.dataset.span, settings().end);
  }

  document.addEventListener("acted", () => setTimeout(() => panel.show(panel.start, panel.end), 300));
  document.addEventListener("refreshed", () => {
    const { start, end, shade, key } = settings();
    const isAnother = key !== shown, isIdle = panel.atHome && !panel.choice && root.ariaBusy !== "true";
    const isDue = isIdle && Date.now() > followed + FOLLOW_EVERY && end !== panel.home[1];
    if (!isAnother && !isDue) return;
    if (isAnother) [sensors, earliest] = [[], -Infinity];
    [shown, followed, panel.home, panel.shade] = [key, Date.now(), [Math.max(start, earliest), end], shade];
    panel.show(...panel.home);
  });
})();
