// The overview's charts, and the samples that they show.

import { get } from "../lib/api.js";
import { chart } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { bytes, latency, number, rate, shortNumber } from "../lib/format.js";
import { poll } from "../lib/poll.js";

// The samples of a beacon that has just started are stretched over the chart, but no further than this.
const minSpanSeconds = 120;

// A sample's latency is 0 if there was no request to measure, which is drawn as nothing.
const specs = [
  {
    title: "Tells",
    unit: "a second",
    format: rate,
    formatAxis: shortNumber,
    minTop: 1,
    series: [
      { label: "Accepted", colour: "blue", isFilled: true, value: (s) => s.tells_per_second },
      { label: "Refused", colour: "rose", value: (s) => s.refused_per_second },
    ],
  },
  {
    title: "Latency",
    unit: "median and 99th percentile",
    format: latency,
    isLogarithmic: true, // One slow sync would flatten all else.
    minTop: 0.01,
    series: [
      { label: "Tell p50", colour: "blue", value: (s) => s.tell_p50_seconds || null },
      { label: "Tell p99", colour: "violet", value: (s) => s.tell_p99_seconds || null },
      { label: "Read p50", colour: "teal", value: (s) => s.read_p50_seconds || null },
      { label: "Read p99", colour: "amber", value: (s) => s.read_p99_seconds || null },
    ],
  },
  {
    title: "Reads",
    unit: "a second",
    format: rate,
    formatAxis: shortNumber,
    minTop: 1,
    series: [{ label: "Answered", colour: "teal", isFilled: true, value: (s) => s.reads_per_second }],
  },
  {
    title: "Parked polls",
    unit: "devices that wait for mail",
    format: number,
    formatAxis: shortNumber,
    minTop: 4,
    series: [{ label: "Parked", colour: "violet", isFilled: true, value: (s) => s.parked_polls }],
  },
  {
    title: "Disk",
    unit: "log and index",
    format: bytes,
    isBytes: true,
    minTop: 1024,
    series: [
      { label: "Used", colour: "amber", isFilled: true, value: (s) => s.used_bytes },
      { label: "Free", isOnlyInLegend: true, value: (s) => s.free_bytes },
    ],
  },
];

// liveCharts shows this node's last so many seconds. Each poll asks only for the samples that are new.
export function liveCharts(windowSeconds, signal) {
  const charts = specs.map((spec) => chart(spec, signal));
  let samples = [];

  poll(signal, 2000, async () => {
    const query = samples.length > 0 ? `?after=${encodeURIComponent(samples.at(-1).time)}` : "";
    const answer = await get(`/samples${query}`, signal);
    for (const sample of answer.samples) {
      samples.push({ ...sample, seconds: Date.parse(sample.time) / 1000 });
    }
    if (samples.length === 0) {
      return;
    }
    const to = samples.at(-1).seconds;
    samples = samples.filter((sample) => sample.seconds >= to - windowSeconds);
    const from = Math.min(samples[0].seconds, to - minSpanSeconds);
    charts.forEach(({ draw }) => draw(samples, from, to));
  });

  return h(
    "div",
    { class: "charts" },
    charts.map(({ element }) => element),
  );
}
