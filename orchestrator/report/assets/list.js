// The cases, one a row. Only the rows in view exist, so any number scroll alike.

const ROW = 30;
const ORDERS = {
  "failures first": (result) => (isBad(result) ? 2 + severity(result) : result.warnings ? 1 : 0),
  suite: () => 0,
  "bound used": (result) => result.share ?? -1,
  slowest: (result) => result.time?.median ?? costOf(result)?.[1] ?? -1,
  "against baseline": (result) => Number(result.baseline?.ratio) || 0,
};

function describeSpeed(result) {
  const [unit, value] = costOf(result) ?? ["seconds", result.time?.median];
  return value === undefined ? "" : unit === "cycles" ? `${amount(value)} cyc` : seconds(value);
}

class List {
  constructor(onOpen) {
    this.onOpen = onOpen;
    this.namesDevices = Object.keys(run.devices).length > 1;
    this.order = new Menu("order", () => this.arrange());
    this.order.offer(named(Object.keys(ORDERS).slice(0, run.cases.some((result) => result.baseline) ? undefined : -1)));
    this.part = html("button", { class: "tag", title: "Show all again", onclick: () => (this.narrow(this.results), this.view.focus()) });
    this.rows = html("div");
    this.view = html("div", { class: "view", role: "listbox", "aria-label": "Cases", tabindex: 0, onscroll: () => this.draw(), onkeydown: (event) => this.key(event) }, this.rows);
    const headings = html("div", { class: "row quiet", "aria-hidden": true }, ["", "case", "bound", "time"].map((text) => html("span", {}, text)));
    this.element = card("list", "Cases", [this.part, this.order.element], headings, this.view);
  }

  show(results) {
    this.narrow((this.results = results));
  }

  /** To some of the filter's cases, such as those of one cell of the grid. */
  narrow(results, description) {
    this.part.hidden = !description;
    put(this.part, `${description} ✕`);
    this.unsorted = results;
    this.arrange(this.open);
  }

  arrange(kept) {
    const rank = ORDERS[this.order.value];
    this.sorted = this.unsorted.map((result) => [rank(result), result]).sort(([a], [b]) => (a < b) - (a > b)).map(([, result]) => result);
    this.rows.style.height = `${ROW * this.sorted.length}px`;
    this.view.scrollTop = 0;
    this.select(this.chosen ? Math.max(0, this.sorted.indexOf(kept)) : 0);
  }

  /** Opens a case because the user asked for it; from then on it stays open while the filter lets it. */
  choose(result) {
    if (!this.sorted.includes(result)) this.narrow(this.results);
    this.chosen = true;
    this.select(this.sorted.indexOf(result));
    remember("case", this.open?.id);
  }

  select(index) {
    this.index = clamp(index, 0, this.sorted.length - 1);
    this.view.scrollTop = clamp(this.view.scrollTop, ROW * (this.index + 1) - this.view.clientHeight, ROW * this.index);
    if (this.open !== this.sorted[this.index] || !this.open) this.onOpen((this.open = this.sorted[this.index]));
    this.draw();
  }

  key(event) {
    const page = Math.floor(this.view.clientHeight / ROW);
    const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, PageDown: page, PageUp: -page, Home: -Infinity, End: Infinity }[event.key];
    if (!step || event.ctrlKey || event.metaKey || !this.open) return;
    event.preventDefault();
    this.choose(this.sorted[clamp(this.index + step, 0, this.sorted.length - 1)]);
  }

  draw() {
    const first = Math.max(0, Math.floor(this.view.scrollTop / ROW) - 10);
    const row = (result, offset) => {
      const index = first + offset;
      const place = { id: `case-${index}`, style: `top: ${ROW * index}px`, "aria-posinset": index + 1, "aria-setsize": this.sorted.length };
      const stem = result.id.slice(0, -result.device.length - 1);
      const note = result.kind ?? result.warnings?.[0].kind;
      return html("div", { class: "row", role: "option", "aria-selected": index === this.index, title: result.id, ...place, onclick: () => this.choose(result) },
        mark(result.status),
        html("span", { class: "line" }, html("span", { class: "name" }, stem), this.namesDevices && html("span", { class: "quiet device" }, result.device), note && html("span", { class: "tag" }, note)),
        html("span", {}, result.share !== null && describeShare(result.share)),
        html("span", {}, this.order.value === "against baseline" ? result.baseline && describeRatio(result.baseline.ratio) : describeSpeed(result)));
    };
    put(this.rows, this.sorted.slice(first, first + Math.ceil(this.view.clientHeight / ROW) + 20).map(row));
    this.view.setAttribute("aria-activedescendant", this.open ? `case-${this.index}` : "");
  }
}
