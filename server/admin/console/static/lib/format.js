// Puts numbers and times into words. Times are in the browser's zone.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const hundredths = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function number(n) {
  return whole.format(n);
}

export function shortNumber(n) {
  return compact.format(n);
}

export function rate(perSecond) {
  if (perSecond < 1) {
    return hundredths.format(perSecond);
  }
  return perSecond < 100 ? threeDigits.format(perSecond) : number(perSecond);
}

export function count(n, noun, plural = `${noun}s`) {
  return `${number(n)} ${n === 1 ? noun : plural}`;
}

export function percent(part, total) {
  const share = (100 * part) / total;
  return share > 0 && share < 1 ? "<1%" : `${number(share)}%`;
}

export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  while (Math.abs(n) >= 1024 && unit < units.length - 1) {
    n /= 1024;
    unit++;
  }
  return `${threeDigits.format(n)} ${units[unit]}`;
}

export function latency(seconds) {
  if (seconds >= 1) {
    return `${threeDigits.format(seconds)} s`;
  }
  return seconds < 0.001 ? `${number(seconds * 1e6)} µs` : `${threeDigits.format(seconds * 1000)} ms`;
}

// duration rounds down, to the largest unit of which there are at least two.
export function duration(seconds) {
  const units = [
    [86400, "days"],
    [3600, "hours"],
    [60, "min"],
  ];
  const [size, name] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${number(Math.floor(Math.max(seconds, 0) / size))} ${name}`;
}

export function timeOfDay(time) {
  return new Date(time).toLocaleTimeString("en-GB");
}

export function dateAndTime(time) {
  return new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
}

// sentence finishes a message of the beacon's, which may begin in lower case and lack a full stop.
export function sentence(text) {
  const capitalized = text.charAt(0).toUpperCase() + text.slice(1);
  return /[.!?]$/.test(text) ? capitalized : `${capitalized}.`;
}
