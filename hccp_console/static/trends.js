// A panel of trends: lanes of marks and a chart for each sensor, over one axis of time.
// Names are only ever set as text, and never handed to the chart library, which reads tags in them.

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className: className ?? "", textContent: text ?? "" });
}

function readable(value) {
  const size = Math.abs(value);
  return size && (size < 1e-4 || size >= 1e10) ? value.toExponential(3) : value.toLocaleString("en-GB", { maximumSignificantDigits: 6 });
}

class Panel {
  /**
   * `load(start, end)` gives {lanes, charts, note}, as series.py makes them. `shade` is a stretch to stand out.
   * Dragging zooms, unless `onChoose(start, end)` is given. `limits` is all the time that has data.
   */
  constructor(root, { start, end, load, shade, onChoose, onDraw, limits }) {
    Object.assign(this, { root, load, shade, onDraw, limits, home: [start, end], start, end, asked: 0, scales: new Map() });
    this.onChoose = onChoose ?? ((first, last) => this.show(first, last));
    this.data = { lanes: [], charts: [], note: "Loading…" };
    for (const name of ["tools", "range", "plots", "lanes", "charts", "axis", "over", "cursor", "chosen", "note"]) {
      this[name] = element("div", name);
    }
    const buttons = element("div", "row");
    const moves = [
      ["‹", "Earlier", () => this.move(-0.5, 1)], ["›", "Later", () => this.move(0.5, 1)],
      ["−", "Zoom out", () => this.move(0, 3)], ["+", "Zoom in", () => this.move(0, 1 / 3)],
      ["Reset", "Reset the zoom", () => this.show(...this.home)],
    ];
    for (const [text, title, onclick] of moves) {
      buttons.append(Object.assign(element("button", "small", text), { type: "button", title, ariaLabel: title, onclick }));
    }
    this.cursor.hidden = this.chosen.hidden = true;
    this.tools.append(this.range, buttons);
    this.over.append(this.cursor, this.chosen);
    this.plots.append(this.lanes, this.charts, this.axis, this.over);
    root.classList.add("panel");
    root.replaceChildren(this.tools, this.plots, this.note);
    this.listen();
    new ResizeObserver(() => this.width !== root.clientWidth && this.draw()).observe(root);
    document.addEventListener("restyle", () => this.draw());
    this.show(start, end);
  }

  get atHome() { return this.start === this.home[0] && this.end === this.home[1]; }

  share(time) { return (time - this.start) / (this.end - this.start); }

  move(shift, factor) {
    const span = this.end - this.start, middle = this.start + span * (0.5 + shift);
    this.show(middle - (span * factor) / 2, middle + (span * factor) / 2);
  }

  async show(start, end) {
    const [least, most] = this.limits ?? [-6e13, 25e13];
    const span = Math.min(Math.max(Math.round(end - start), 100), Math.max(most - least, 100));
    this.start = Math.max(Math.min(Math.round(start), most - span), least);
    this.end = this.start + span;
    const turn = ++this.asked;
    let data = this.load(this.start, this.end);
    if (data instanceof Promise) {
      this.root.ariaBusy = "true";
      this.draw();
      data = await data.catch((error) => ({ ...this.data, note: error.message }));
    }
    if (turn !== this.asked) return;
    for (const chart of data.charts) {
      let time = 0;
      chart.times ??= chart.steps.map((step) => (time += step));
    }
    this.data = data;
    this.root.ariaBusy = "false";
    this.draw();
    this.onDraw?.(data);
  }

  choose(start, end) {
    this.choice = start === undefined ? undefined : [start, end];
    this.chosen.hidden = !this.choice;
    if (this.choice) this.place(this.chosen, start, end);
  }

  place(node, start, end) {
    const left = Math.max(this.share(start), -0.01), right = Math.min(this.share(end), 1.01);
    node.style.left = `min(${100 * left}%, 100% - 4px)`;
    node.style.width = `${Math.max(100 * (right - left), 0)}%`;
  }

  listen() {
    const timeAt = (event) => {
      const box = this.over.getBoundingClientRect();
      return Math.round(this.start + Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1) * (this.end - this.start));
    };
    let drag;
    this.plots.onpointerdown = (event) => { drag = event.button ? undefined : { x: event.clientX, time: timeAt(event) }; };
    this.plots.onpointermove = (event) => {
      const time = timeAt(event);
      this.point(time);
      if (!event.buttons) drag = undefined;
      if (drag && (drag.moved ||= Math.abs(event.clientX - drag.x) > 5)) {
        this.plots.setPointerCapture(event.pointerId);
        this.choose(Math.min(drag.time, time), Math.max(drag.time, time));
      }
    };
    this.plots.onpointerup = () => {
      const choice = drag?.moved && this.choice;
      drag = undefined;
      if (choice) { this.choose(); this.onChoose(...choice); }
    };
    this.plots.onpointercancel = () => { if (drag?.moved) this.choose(); drag = undefined; };
    this.plots.onpointerleave = () => this.point();
    this.plots.ondblclick = () => this.show(...this.home);
  }

  /** Show each sensor's reading at a time, or with none its last one. */
  point(time) {
    this.cursor.hidden = time === undefined;
    this.range.textContent = time === undefined ? Times.range(this.start, this.end) : Times.text(time);
    if (time !== undefined) this.cursor.style.left = `${100 * this.share(time)}%`;
    this.data.charts.forEach((chart, index) => {
      const value = chart.values[chart.times.findLastIndex((each) => each <= (time ?? this.end))];
      const output = this.charts.children[index]?.querySelector(".value");
      if (output) output.textContent = value == null ? "no reading" : readable(value);
    });
  }

  draw() {
    this.width = this.root.clientWidth;
    if (!this.width) return;
    const ticks = Times.ticks(this.start, this.end, Math.max(this.axis.clientWidth / 72, 2));
    this.axis.replaceChildren(...ticks.filter(([time]) => this.share(time) < 0.97).map(([time, text]) => {
      const label = element("span", "", text);
      label.style.left = `${100 * this.share(time)}%`;
      return label;
    }));
    this.lanes.replaceChildren(...this.data.lanes.map((lane) => this.drawLane(lane)));
    while (this.charts.children.length > this.data.charts.length) {
      Plotly.purge(this.charts.lastChild.lastChild);
      this.charts.lastChild.remove();
    }
    this.data.charts.forEach((chart, index) => this.drawChart(chart, index, ticks));
    this.note.textContent = this.data.note ?? "";
    this.choose(...(this.choice ?? []));
    if (this.cursor.hidden) this.point();
  }

  drawLane({ name, marks }) {
    const lane = element("div", "lane", name), track = element("div", "track"), pixels = this.axis.clientWidth;
    for (const [start, end, style, title, link] of marks) {
      if (end < this.start || start > this.end) continue;
      const isWide = (Math.min(this.share(end), 1) - Math.max(this.share(start), 0)) * pixels > 48;
      const mark = element(link ? "a" : "span", `mark ${style}`, isWide ? title : "");
      mark.title = `${title || style}, ${Times.range(start, end)}`;
      // The same links are in a table, where a keyboard can reach them.
      if (link) Object.assign(mark, { href: link, tabIndex: -1, draggable: false });
      this.place(mark, start, end);
      track.append(mark);
    }
    lane.ariaHidden = "true";
    lane.append(track);
    return lane;
  }

  /** The range of a chart's visible readings, and as much of its band as won't flatten them. */
  extent(chart) {
    const seen = chart.values.filter((value, i) => value != null && chart.times[i] >= this.start && chart.times[i] <= this.end);
    if (!seen.length) return chart.band ?? [0, 1];
    const [low, high] = [Math.min(...seen), Math.max(...seen)], room = high - low || Infinity;
    const [under, over] = chart.band ?? [low, high];
    return [Math.min(low, Math.max(under, Math.min(low, over) - room)), Math.max(high, Math.min(over, Math.max(high, under) + room))];
  }

  colour(name, opacity = 1) {
    this.cursor.style.color = `var(--${name})`;
    return getComputedStyle(this.cursor).color.replace("rgb(", "rgba(").replace(")", `, ${opacity})`);
  }

  drawChart(chart, index, ticks) {
    if (!this.charts.children[index]) {
      this.charts.appendChild(element("figure", "chart")).append(element("figcaption"), element("div", "drawing"));
    }
    const [caption, drawing] = this.charts.children[index].children;
    caption.replaceChildren(element("b", "", chart.name), element("small", "", chart.about), element("span", "value"));
    const [low, high] = this.scales.get(chart.name) ?? this.extent(chart);
    const room = (high - low) * 0.1 || Math.abs(high) * 0.01 || 1;
    const normally = chart.band ? `; normally ${chart.band.map(readable).join(" to ")}` : "";
    drawing.role = "img";
    drawing.ariaLabel = `${chart.name}: drawn from ${readable(low)} to ${readable(high)}${normally}`;
    const area = { type: "rect", layer: "below", line: { width: 0 }, x0: 0, x1: 1, y0: 0, y1: 1 };
    const shapes = [];
    const [x0, x1, tone = "fault"] = this.shade ?? [];
    if (this.shade) shapes.push({ ...area, yref: "paper", x0, x1, fillcolor: this.colour(tone, 0.08) });
    if (chart.band) shapes.push({ ...area, xref: "paper", y0: chart.band[0], y1: chart.band[1], fillcolor: this.colour("band"), line: { width: 0.6, color: this.colour("good", 0.45) } });
    for (const x of this.shade ? [x0, x1] : []) {
      shapes.push({ ...area, type: "line", yref: "paper", x0: x, x1: x, line: { width: 1, color: this.colour(tone, 0.8) } });
    }
    const isSparse = chart.times.filter((time, i) => chart.values[i] != null && time >= this.start && time <= this.end).length < 40;
    const line = { x: chart.times, y: chart.values, mode: isSparse ? "lines+markers" : "lines", marker: { size: 4 }, line: { width: 1.3, color: this.colour("ink") } };
    const gridcolor = this.colour("line", 0.7);
    Plotly.react(drawing, [line], {
      width: this.width, height: drawing.clientHeight, shapes, showlegend: false,
      margin: { l: this.width - this.axis.clientWidth, r: 0, t: 3, b: 3, pad: 4 },
      paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: "Inter, system-ui, sans-serif", size: 11, color: this.colour("soft") },
      xaxis: { type: "linear", range: [this.start, this.end], tickvals: ticks.map(([time]) => time), showticklabels: false, gridcolor, zeroline: false },
      yaxis: { type: "linear", range: [low - room, high + room], nticks: 4, gridcolor, zeroline: false, exponentformat: "SI", minexponent: 4, automargin: false },
    }, { staticPlot: true });
  }
}

for (const query of ["(prefers-color-scheme: dark)", "print"]) {
  matchMedia(query).addEventListener("change", () => document.dispatchEvent(new Event("restyle")));
}
