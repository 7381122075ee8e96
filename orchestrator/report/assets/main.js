// Puts the page together: the verdict at once, and the rest when the cases have loaded.

let showOnly = () => {};
const page = html("main", {}, banner((fields) => showOnly(fields)));
document.getElementById("unscripted").replaceWith(page);

document.addEventListener("DOMContentLoaded", () => {
  loadCases();
  const detail = html("section", { id: "detail", class: "card", "aria-label": "The open case", tabindex: 0 });
  const content = detail.appendChild(html("div"));
  const describe = (result) => {
    put(content, result ? describeCase(result, content.clientWidth) : html("p", { class: "quiet" }, "No case matches."));
    detail.scrollTop = 0;
  };
  const list = new List(describe);
  const toList = () => {
    list.view.focus({ preventScroll: true });
    list.element.scrollIntoView({ block: "nearest" });
  };
  const narrow = (results, description) => (list.narrow(results, description), toList());
  const open = (result) => (list.choose(result), toList());
  const [grid, bounds, speed] = [new Grid(narrow), new Bounds(narrow), new Speed(open)];
  const filter = new Filter((results) => [list, grid, bounds, speed].forEach((view) => view.show(results)));
  showOnly = (fields) => (filter.only(fields), toList());

  const band = (style, ...cards) => html("div", { class: `band-of-cards ${style}` }, cards);
  const views = run.cases.length > 0 && [
    filter.element,
    run.cases.length > 1 && band("patterns", grid.element, bounds.element),
    band("cases", list.element, detail),
    speed.element,
  ];
  put(page, page.firstChild, leftOutNotice(), earlierCard(), band("overview", failuresCard(showOnly), testsCard(showOnly), devicesCard()), views);
  if (!views) return;

  const restore = () => {
    const id = remembered("case");
    filter.restore();
    const linked = list.sorted.find((result) => result.id === id);
    if (linked) open(linked);
  };
  restore();
  addEventListener("hashchange", restore);

  let width = page.clientWidth;
  addEventListener("resize", () => {
    list.draw();
    if (width === (width = page.clientWidth)) return;
    grid.draw();
    speed.show(list.results);
    describe(list.open);
  });
  addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== filter.box) filter.box.select();
    else if (event.key === "Enter" && event.target === filter.box) toList();
    else if (event.key === "Escape") filter.only({});
    else return;
    event.preventDefault();
  });
});
