// A card with a live chart. Its legend has the latest values, or those under the pointer.

import uPlot from "../uplot/uPlot.esm.js";
import { h, update } from "./dom.js";
import { timeOfDay } from "./format.js";
import { card, hint } from "./widgets.js";

const axisFont = "11px Inter, system-ui, sans-serif";
const byteSteps = Array.from({ length: 50 }, (_, power) => 2 ** power);

// chart returns the card, and a function that draws samples on it.
//
// Each of spec.series has a label, the name of a colour in css/theme.css, and a function that gives
// its value in a sample, or null. It may be isFilled or isOnlyInLegend. spec.format words a value,
// and spec.formatAxis a tick. The axis reaches at least spec.minTop, and the spec may say that it
// isBytes or isLogarithmic.
export function chart(spec, signal) {
  const legend = h("dl", { class: "legend" });
  const moment = h("span", {});
  const area = h("div", { class: "plot", role: "img", "aria-label": `Chart: ${spec.title}` });
  const element = card({ title: spec.title, aside: hint(moment) }, legend, area);

  const showLegend = (plot) => {
    const pointed = plot.cursor.idx ?? null;
    const index = pointed ?? plot.data[0].length - 1;
    update(moment, pointed === null ? spec.unit : timeOfDay(plot.data[0][index] * 1000));
    update(
      legend,
      spec.series.map((series, i) => legendEntry(series, plot.data[i + 1][index], spec.format)),
    );
  };
  const plot = new uPlot(plotOptions(spec, showLegend), columns(spec, []), area);

  const resizing = new ResizeObserver(() => plot.setSize({ width: area.clientWidth, height: area.clientHeight }));
  resizing.observe(area);
  signal.addEventListener("abort", () => {
    resizing.disconnect();
    plot.destroy();
  });

  const draw = (samples, from, to) => {
    plot.setData(columns(spec, samples), false);
    plot.setScale("x", { min: from, max: to });
  };
  return { element, draw };
}

function legendEntry(series, value, format) {
  const text = value === null || value === undefined ? "–" : format(value);
  return h("div", { class: series.colour }, h("dt", {}, series.label), h("dd", {}, text));
}

// columns turns samples into uPlot's form. A value of null breaks its line.
function columns(spec, samples) {
  const values = (series) => samples.map(series.value);
  return [samples.map((sample) => sample.seconds), ...spec.series.map(values)];
}

function plotOptions(spec, showLegend) {
  const axis = { font: axisFont, stroke: () => colour("muted"), ticks: { show: false } };
  return {
    width: 300,
    height: 150,
    padding: [8, 15, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false }, sync: { key: "charts" } },
    hooks: { draw: [showLegend], setCursor: [showLegend] },
    scales: { y: spec.isLogarithmic ? logarithmicScale(spec) : linearScale(spec) },
    axes: [
      {
        ...axis,
        size: 24,
        space: 70,
        incrs: [60, 120, 300, 600, 900, 1800],
        grid: { show: false },
        values: "{HH}:{mm}",
      },
      {
        ...axis,
        size: spec.formatAxis ? 40 : 58,
        space: 32,
        ...(spec.isBytes && { incrs: byteSteps }),
        ...(spec.isLogarithmic && { splits: powersOfTen, filter: (_plot, ticks) => ticks }),
        grid: { stroke: () => colour("line"), width: 1 },
        values: (_plot, ticks) => ticks.map(spec.formatAxis ?? spec.format),
      },
    ],
    series: [{}, ...spec.series.map(line)],
  };
}

function linearScale({ minTop }) {
  return { range: (_plot, _min, max) => [0, Math.max(max * 1.1, minTop)] };
}

function logarithmicScale({ minTop }) {
  const range = (_plot, min, max) => {
    const bottom = Math.min(min ?? minTop, minTop / 10);
    return [10 ** Math.floor(Math.log10(bottom)), Math.max(max * 1.3, minTop)];
  };
  return { distr: 3, range };
}

function powersOfTen(_plot, _axis, min, max) {
  const ticks = [];
  for (let power = Math.round(Math.log10(min)); 10 ** power <= max; power++) {
    ticks.push(10 ** power);
  }
  return ticks;
}

function line(series) {
  return {
    show: !series.isOnlyInLegend,
    width: 1.5,
    stroke: () => colour(series.colour),
    fill: series.isFilled ? () => `${colour(series.colour)}22` : undefined,
    points: { show: false, size: 4, filter: lonePoints, fill: () => colour(series.colour) },
  };
}

// lonePoints finds the values that have no neighbour, and so are on no line.
function lonePoints(plot, seriesIndex) {
  const values = plot.data[seriesIndex];
  const has = (i) => typeof values[i] === "number";
  return [...values.keys()].filter((i) => has(i) && !has(i - 1) && !has(i + 1));
}

// colour is asked at each drawing, so that a chart follows a change to light or dark.
function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}
