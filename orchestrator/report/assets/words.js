// How numbers, values and users' text read.

const GROUPED = new Intl.NumberFormat("en");
const whole = (number) => GROUPED.format(number);
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const describeCount = (status, number) => (status === "error" ? counted(number, "error") : `${whole(number)} ${status}`);
const describeCounts = (counts) => STATUSES.filter((x) => counts[x]).map((x) => describeCount(x, counts[x])).join(", ");

function figure(value, digits = 3) {
  if (typeof value !== "number" || !value) return String(value);
  const rounded = Number(value.toPrecision(digits));
  if (Math.abs(rounded) < 1e-3 || Math.abs(rounded) >= 10 ** Math.max(6, digits)) return rounded.toExponential().replace("+", "");
  return Math.abs(rounded) >= 1e4 && digits <= 3 ? whole(rounded) : String(rounded);
}

function scaled(value, units) {
  const [size, unit] = units.find(([size]) => Number(value.toPrecision(3)) >= size) ?? units.at(-1);
  return value ? figure(value / size) + unit : "0";
}

const seconds = (value) => scaled(value, [[1, " s"], [1e-3, " ms"], [1e-6, " µs"], [1e-9, " ns"]]);
const elapsed = (value) => (value < 100 ? seconds(value) : `${whole(Math.floor(value / 60))} min ${Math.floor(value % 60)} s`);
const amount = (value) => scaled(value, [[1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"], [1, ""]]);
const describeShare = (share) => (share === "inf" || share >= 1e15 ? "over" : share > 1 ? `${amount(share)}×` : share > 0 && share < 1e-3 ? "<0.1%" : `${figure(100 * share, share > 0.99 ? 3 : 2)}%`);
const describeRatio = (ratio) => (ratio >= 2 ? `${figure(ratio)}×` : `${ratio < 1 ? "−" : "+"}${Math.abs(100 * ratio - 100).toFixed(1)}%`);

const isShape = (value) => Array.isArray(value) && value.length > 0 && value.every(Number.isInteger);

/** An axis's value, as in a case's id. */
function label(value) {
  if (isShape(value)) return value.join("x");
  if (Array.isArray(value)) return `(${value.map(label)})`;
  if (value && typeof value === "object") return `{${Object.entries(value).map(([key, item]) => `${key}:${label(item)}`)}}`;
  return String(value);
}

const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const abridged = (text, length) => (text.length > length ? `${text.slice(0, length / 2 - 1)}…${text.slice(-length / 2)}` : text);
const headline = (result) => shortened(plainText(result.message ?? "").trim().split("\n", 1)[0], 300);

/** Without terminal codes, and with what is invisible or turns text around spelt out. */
function plainText(text) {
  return text
    .replace(/\x1b(\[[0-?]*[ -\/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))/g, "")
    .replace(/\r\n?/g, "\n")
    .replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (x) => `\\u${x.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
