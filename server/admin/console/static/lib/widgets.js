// The parts of which pages are made. Their looks are in css/widgets.css.

import { isOperator } from "./api.js";
import { h } from "./dom.js";
import { dateAndTime, duration } from "./format.js";
import { secondsSince } from "./status.js";

// pageHeading also names the browser's tab.
export function pageHeading(title, subtitle, ...tools) {
  document.title = `${title} · Beacon`;
  return h(
    "div",
    { class: "page-heading" },
    h("div", {}, h("h1", {}, title), h("p", {}, subtitle)),
    h("div", { class: "tools" }, tools),
  );
}

export function card({ title, aside }, ...content) {
  return h("section", { class: "card", "aria-label": title }, h("header", {}, h("h2", {}, title), aside), content);
}

export function hint(...content) {
  return h("p", { class: "hint" }, content);
}

export function empty(text) {
  return h("p", { class: "empty" }, text);
}

export function loading() {
  return empty("Loading…");
}

const severityNames = { ok: "Good", info: "Note", warning: "Warning", critical: "Critical" };

export function notice(severity, text, ...advice) {
  return h(
    "div",
    { class: `notice ${severity}` },
    h("span", { class: "mark", role: "img", "aria-label": severityNames[severity] }),
    h(
      "div",
      {},
      h("p", {}, text),
      advice.filter(Boolean).map((line) => hint(line)),
    ),
  );
}

// silentNodes warns that an answer for the whole cluster lacks some nodes.
export function silentNodes(names) {
  return names?.length > 0 && notice("warning", `No answer came from ${names.join(", ")}, so this may be incomplete.`);
}

export function badge(severity, text) {
  return h("span", { class: `badge ${severity}` }, text);
}

// figures shows a row of large values, each given as [label, value, remark].
export function figures(...entries) {
  const figure = ([label, value, remark]) =>
    h("div", {}, h("dt", {}, label), h("dd", { class: "value" }, value), remark && h("dd", { class: "hint" }, remark));
  return h("dl", { class: "figures" }, entries.filter(Boolean).map(figure));
}

// facts lists pairs of [label, value].
export function facts(...entries) {
  const fact = ([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value));
  return h("dl", { class: "facts" }, entries.filter(Boolean).map(fact));
}

// table takes columns of {title, cell, kind}, and leaves out those that are false. The kind is "number",
// "bar", "actions" or none. On a phone, a table of more than three columns shows each row as a block.
export function table(allColumns, rows, textIfEmpty) {
  if (rows.length === 0) {
    return empty(textIfEmpty);
  }
  const columns = allColumns.filter(Boolean);
  const heading = (column) => h("th", { class: column.kind, scope: "col" }, h("span", {}, column.title));
  const cell = (column, row) => h("td", { class: column.kind, "data-title": column.title }, column.cell(row));
  const line = (row) =>
    h(
      "tr",
      {},
      columns.map((column) => cell(column, row)),
    );
  const isWide = columns.filter((column) => column.kind !== "bar").length > 3;
  return h(
    "table",
    { class: isWide && "wide" },
    h("thead", {}, h("tr", {}, columns.map(heading))),
    h("tbody", {}, rows.map(line)),
  );
}

// actionsColumn is a table's column of buttons, which only an operator gets.
export function actionsColumn(cell) {
  return isOperator() && { title: "Actions", kind: "actions", cell };
}

export function bar(value, max, label) {
  return h("meter", { value, max: Math.max(max, 1), "aria-label": label });
}

export function button(text, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, text);
}

export function mailboxPath(address) {
  return `/mailboxes/${encodeURIComponent(address).replace("%40", "@")}`;
}

export function mailboxLink(address) {
  return h("a", { class: "address", href: mailboxPath(address) }, address);
}

// withLinks turns each address in one of the beacon's sentences into a link.
export function withLinks(text) {
  const parts = text.split(/(\b\d+(?:\.\d+){0,3}@(?:bit|byte|kilo|mega|giga)\b)/);
  return parts.map((part, i) => (i % 2 === 1 ? mailboxLink(part) : part));
}

export function ago(time) {
  const seconds = secondsSince(time);
  return h("time", { datetime: time, title: dateAndTime(time) }, seconds < 1 ? "just now" : `${duration(seconds)} ago`);
}

export function backupAge(status) {
  if (status.last_backup) {
    return ago(status.last_backup);
  }
  return status.silent_nodes.length > 0 ? "Unknown" : "Never";
}

// windowPicker offers spans of time as links. It returns them with the span that the address names.
export function windowPicker(choices, defaultSeconds) {
  const asked = Number(new URLSearchParams(location.search).get("seconds"));
  const seconds = choices.some(([span]) => span === asked) ? asked : defaultSeconds;
  const link = ([span, text]) =>
    h("a", { href: `${location.pathname}?seconds=${span}`, "aria-current": span === seconds && "true" }, text);
  return { seconds, picker: h("nav", { class: "picker", "aria-label": "Span of time" }, choices.map(link)) };
}
