// The first screen: the verdict, the counts, what the failures share, the tests and the devices.

const MAX_ROWS = 200;

function verdict() {
  if (badOf(run.counts)) return ["failed", run.reason ? "Failed, and incomplete" : "Failed"];
  if (run.reason) return ["error", "Incomplete"];
  return run.counts.passed || run.counts.xfailed ? ["passed", "Passed"] : ["skipped", "Nothing ran"];
}

function statusBar(counts) {
  const parts = STATUSES.filter((status) => counts[status]).map((status) => html("i", { class: status, style: `flex: ${counts[status]}` }));
  return html("span", { class: "bar", role: "img", "aria-label": describeCounts(counts) }, parts);
}

const MARKS = { passed: "✓", failed: "✕", error: "!", skipped: "–", xfailed: "~" };
const mark = (status) => html("i", { class: `mark ${status}`, role: "img", "aria-label": status }, MARKS[status]);

function banner(show) {
  const [status, word] = verdict();
  const tile = (name) =>
    html("button", { class: `count ${name}`, disabled: run.counts[name] ? null : "", onclick: () => show({ status: name }) },
      html("b", {}, whole(run.counts[name])), name === "error" && run.counts.error !== 1 ? "errors" : name);
  const facts = [counted(totalOf(run.counts), "case"), elapsed(run.duration), run.started.replace("T", " ").replace("+00:00", " UTC"), `seed ${run.seed}`];
  if (run.shard) facts.push(`shard ${run.shard}`);
  document.title = `${word}: ${describeCounts(run.counts) || "no cases"}`;
  return html("header", { id: "banner" },
    html("div", { class: "verdict" }, mark(status), html("div", {}, html("h1", {}, word), html("p", { class: "quiet" }, facts.join(" · ")))),
    html("div", { class: "counts" }, STATUSES.map(tile)),
    statusBar(run.counts),
    run.reason && html("p", { class: "notice" }, `This run is incomplete: ${plainText(run.reason)}.`),
    run.notes.map((note) => html("p", { class: "notice" }, plainText(note))));
}

function leftOutNotice() {
  const counts = countsOf(run.leftOut);
  const kept = badOf(counts) ? "a sample of the failures of each test" : "every failure and error, and a sample of the largest tests";
  const text = `To stay quick, this page holds ${whole(run.cases.length)} of the ${whole(totalOf(run.counts))} cases: ${kept}.`;
  return run.leftOut.length > 0 && html("p", { id: "left-out", class: "notice" }, `${text} Left out: ${describeCounts(counts)}. summary.json has them all.`);
}

function rowsOf(items, row) {
  const more = items.length - MAX_ROWS;
  return html("ul", { class: "rows" }, items.slice(0, MAX_ROWS).map((item) => html("li", {}, row(item))), more > 0 && html("li", { class: "quiet" }, `and ${whole(more)} more`));
}

const findingFor = ({ test, device, kind }) => run.shared.find((each) => each.sweep === `${test}@${device}` && each.kind === kind);

function failuresCard(show) {
  const groups = groupBy([...run.cases, ...run.leftOut].filter(isBad), (x) => `${x.test}@${x.device} ${x.kind}`);
  const row = (results) => {
    const { test, device, kind, status } = results[0];
    const shown = results.filter((result) => result.id);
    const finding = findingFor(results[0]);
    const others = finding?.passing ? `, as ${finding.passing === 1 ? "does" : "do"} ${counted(finding.passing, "passing case")}` : ", and no passing case does";
    const patterns = groupBy(shown.flatMap((x) => [...new Set(Object.values(x.outputs ?? {}).flatMap((output) => output.patterns ?? []))]), String);
    const tags = [...patterns].map(([name, { length }]) => html("span", { class: "tag" }, name, length < shown.length && ` ×${whole(length)}`));
    return html("button", { onclick: () => show({ test, device, kind, status }) },
      html("span", { class: "line" }, html("b", { class: `tag ${status}` }, `${whole(totalOf(countsOf(results)))} ${kind}`), html("b", { class: "name" }, test, html("span", { class: "quiet" }, `@${device}`)), tags),
      finding && html("span", {}, "All have ", html("code", {}, finding.condition), others),
      shown.length > 0 && html("span", { class: "quiet name" }, headline(worstOf(shown))));
  };
  return groups.size > 0 && card("failures", "What the failures share", null, rowsOf([...groups.values()].sort((a, b) => bySeverity(worstOf(a), worstOf(b)) || b.length - a.length), row));
}

function earlierCard() {
  const row = (result) =>
    html("details", {},
      html("summary", {}, html("b", { class: `tag ${result.status}` }, result.kind), " ", result.id),
      block(result.message, "message"),
      result.log && block(result.log, "log"),
      copyable(result.rerun));
  return run.earlier.length > 0 && card("earlier", "Earlier failures that were not run again", null, run.earlier.map(row));
}

function testsCard(show) {
  const tests = [...groupBy([...run.cases, ...run.leftOut], (x) => x.test)].map(([test, results]) => [test, countsOf(results)]);
  tests.sort(([, a], [, b]) => Math.sign(badOf(b)) - Math.sign(badOf(a)));
  const row = ([test, counts]) =>
    html("button", { class: "test", title: `${test}: ${describeCounts(counts)}`, onclick: () => show({ test }) },
      html("span", { class: "name" }, test), statusBar(counts), html("span", { class: "quiet" }, whole(totalOf(counts))));
  const warned = run.cases.filter((result) => result.warnings).length;
  const warnings = warned > 0 && html("button", { class: "tag error", onclick: () => show({ status: "warned" }) }, `${counted(warned, "case")} with warnings`);
  return tests.length > 0 && card("tests", "Tests", warnings, rowsOf(tests, row));
}

function devicesCard() {
  const row = ([name, info]) =>
    html("div", {},
      html("span", { class: "line" }, html("b", { class: "name" }, name), info.kind && info.kind !== "hardware" && html("span", { class: "tag" }, info.kind)),
      html("span", {}, plainText(info.unavailable ? `${info.description}: ${info.unavailable}` : info.description)),
      html("span", { class: "quiet" }, Object.entries(info.versions).map(([part, version]) => `${part} ${label(version)}`).join(" · ")));
  const devices = Object.entries(run.devices);
  return devices.length > 0 && card("devices", "Devices", null, rowsOf(devices, row));
}
