// Numbers and times as text. Times are Unix seconds, and are shown in the browser's zone.

export const count = (number) => number.toLocaleString("en");

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function number(value, digits = 5) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e15)) return value.toExponential(2);
  return value.toLocaleString(
    "en",
    size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits },
  );
}

export function probability(value) {
  if (value == null) return "–";
  return value >= 0.01 ? number(value, 2) : value.toExponential(1).replace(".0e", "e");
}

const MOMENT = new Intl.DateTimeFormat("en", {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});

export function moment(time) {
  const date = new Date(time * 1000);
  const year = Math.abs(Date.now() - date) < 300 * 86400e3 ? "" : `${date.getFullYear()} `;
  return Number.isNaN(+date) ? number(time) : year + MOMENT.format(date);
}

export function duration(seconds) {
  const units = [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
  ];
  const [unit, size] = units.find(([, size]) => seconds >= 1.5 * size) ?? ["s", 1];
  return `${count(Math.round(Math.max(seconds, 0) / size))} ${unit}`;
}

export function ago(time) {
  const seconds = Date.now() / 1000 - time;
  return seconds < 90 ? "just now" : `${duration(seconds)} ago`;
}
