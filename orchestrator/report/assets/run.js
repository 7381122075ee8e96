// The run, read from the JSON that the page carries.

const MANY = 5000; // cases, beyond which work is put off
const STATUSES = ["failed", "error", "passed", "xfailed", "skipped"];
const isBad = (result) => result.status === "failed" || result.status === "error";
const testOf = (result) => `${result.suite}/${result.name}`;
const embedded = (name) => [...document.querySelectorAll(`script.${name}`)];

/** Slower than JSON.parse, but an integer too long for a double stays whole, as text. */
function parseExactly(text) {
  return JSON.parse(text, (_, value, context) => (/^-?\d+$/.test(context?.source) && !Number.isSafeInteger(value) ? context.source : value));
}

const run = parseExactly(embedded("run")[0].textContent);

function loadCases() {
  run.cases = [];
  for (const batch of embedded("cases")) {
    JSON.parse(batch.textContent).forEach((result, line) => {
      result.source = { batch, line };
      result.test = testOf(result);
      result.share = shareOf(result);
      run.cases.push(result);
    });
  }
  run.leftOut = JSON.parse(embedded("left-out")[0]?.textContent ?? "[]");
  for (const sort of run.leftOut) sort.test = testOf(sort);
}

/** A case as summary.json has it. */
const encodedCase = ({ source }) => source.batch.textContent.slice(1, -1).split(",\n")[source.line];

/** The most of its error bound that any output used. Null where no bound on elements was at work. */
function shareOf(result) {
  let most = null;
  for (const name in result.outputs) {
    const output = result.outputs[name];
    const bounded = Object.keys(output).length === 2; // else it is judged by a figure such as a cosine
    const share = output.mismatches && !(output.share > 1) ? Infinity : (output.share ?? (bounded ? 0 : null));
    if (share !== null && share >= most) most = share;
  }
  return most;
}

/** How many times its limit a failure misses by. One with no limit, such as a crash, is the worst. */
const severity = (result) => Math.min(Number.MAX_VALUE, result.kind === "regression" ? result.baseline?.ratio || Infinity : (result.missed_by ?? (result.share > 1 ? result.share : Infinity)));
const bySeverity = (a, b) => severity(b) - severity(a);
const worstOf = (results) => largest(results, severity);

/** Counts by status. An entry of `run.leftOut` stands for several cases. */
function countsOf(results) {
  const counts = {};
  for (const { status, count = 1 } of results) counts[status] = (counts[status] ?? 0) + count;
  return counts;
}

const totalOf = (counts) => sum(Object.values(counts));
const badOf = (counts) => (counts.failed ?? 0) + (counts.error ?? 0);

/** What a cost model predicts, as [unit, value]. */
function costOf({ device, result }) {
  const unit = run.devices[device]?.kind === "cost-model" && ["cycles", "seconds"].find((key) => typeof result?.[key] === "number");
  return unit ? [unit, result[unit]] : null;
}

/** One of a case's axes, or its `@test` or `@device`: no axis has such a name. */
function valueOn(result, axis) {
  if (axis[0] === "@") return result[axis.slice(1)];
  return Object.hasOwn(result.axes, axis) ? result.axes[axis] : undefined;
}

const axisName = (axis) => axis.replace(/^@/, "");
const axisOptions = (axes) => axes.map((axis) => [axis, axisName(axis)]);
const keyOf = (value) => (typeof value === "object" ? label(value) : value);

/** For each axis that varies, its values: numbers in rising order, and others as they came. */
function axesOf(results) {
  const seen = new Map([["@test", new Map()], ["@device", new Map()]]);
  const note = (axis, value) => (seen.get(axis) ?? seen.set(axis, new Map()).get(axis)).set(keyOf(value), value);
  for (const result of results) {
    note("@test", result.test);
    note("@device", result.device);
    for (const axis in result.axes) note(axis, result.axes[axis]);
  }
  const axes = new Map();
  for (const [axis, byKey] of seen) {
    const values = [...byKey.values()];
    if (values.length > 1) axes.set(axis, values.every((x) => typeof x === "number") ? values.sort((a, b) => a - b) : values);
  }
  return axes;
}
