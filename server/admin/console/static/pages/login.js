// The page that stands in for every other one until there is a session.

import { logIn } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { hint, notice } from "../lib/widgets.js";

// loginPage shows the reason for which the last session or login link failed, if there is one.
export function loginPage(reason) {
  const token = h("input", { type: "password", name: "token", required: true, autocomplete: "off" });
  const failure = h("div", { role: "alert" }, reason && notice("warning", sentence(reason)));
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      await logIn(token.value.trim());
    } catch (error) {
      update(failure, notice("critical", sentence(error.message)));
    }
  };

  document.title = "Log in · Beacon";
  document.body.replaceChildren(
    h(
      "main",
      { class: "login" },
      h(
        "form",
        { class: "card", onsubmit },
        h("img", { src: "/static/icon.svg", alt: "" }),
        h("h1", {}, "Log in to Beacon"),
        hint("Run ", h("code", {}, "beacon console"), " for a link that logs you in, or paste a token."),
        failure,
        h("label", {}, "Token", token),
        h("button", { class: "primary" }, "Log in"),
      ),
    ),
  );
  token.focus();
}
