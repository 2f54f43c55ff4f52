// The fields of the actions' dialogs.

import { h } from "../lib/dom.js";

export function textField(label, attributes) {
  return h(
    "label",
    {},
    label,
    h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes }),
  );
}

export function timeField(label, name) {
  return h("label", {}, label, h("input", { name, type: "datetime-local" }));
}

// apiTime turns the value of a time field, which is in the browser's zone, into the API's form.
export function apiTime(value) {
  return value && new Date(value).toISOString();
}
