// The frame round every page: its header, and the warning that the figures are stale.

import { session } from "./api.js";
import { h, update } from "./dom.js";
import { sentence, timeOfDay } from "./format.js";
import { staleness } from "./poll.js";
import { onStatus, pollStatus } from "./status.js";
import { button, mailboxPath } from "./widgets.js";

const sections = [
  ["/", "Overview"],
  ["/senders", "Senders"],
  ["/blocks", "Blocks"],
  ["/cluster", "Cluster"],
];

// shell replaces the document's body, and returns the empty <main> element.
export function shell({ signal, navigate, logOut }) {
  const main = h("main", { tabindex: -1 });
  const identity = h("span", { class: "identity" });
  const nav = h("nav", { "aria-label": "Pages" }, sectionLinks([]));
  const light = h("span", {});
  const warning = h("div", { class: "stale-warning", role: "alert" });
  const { name, role } = session();

  document.body.replaceChildren(
    button("Skip to the page", () => main.focus(), { class: "skip" }),
    h(
      "header",
      { class: "top" },
      h(
        "a",
        { class: "brand", href: "/" },
        h("img", { src: "/static/icon.svg", alt: "" }),
        h("b", {}, "Beacon"),
        identity,
      ),
      nav,
      searchBox(navigate),
      light,
    ),
    warning,
    main,
    h(
      "footer",
      { class: "bottom" },
      h("span", {}, "Logged in as ", h("b", {}, name), `, with the ${role} role`),
      button("Log out", logOut),
    ),
  );

  pollStatus(signal);
  onStatus(signal, (status) => {
    update(identity, `RAIDA ${status.raida}`, Boolean(status.node) && ` · ${status.node}`);
    update(nav, sectionLinks(status.problems));
  });

  const showState = () => showStaleness({ main, light, warning });
  const ticker = setInterval(showState, 500);
  signal.addEventListener("abort", () => clearInterval(ticker));
  showState();
  return main;
}

function sectionLinks(problems) {
  const problemCount = problems.length > 0 && h("span", { class: "count", title: "Problems" }, problems.length);
  return sections.map(([path, title]) =>
    h("a", { href: path, "aria-current": path === location.pathname && "page" }, title, path === "/" && problemCount),
  );
}

function searchBox(navigate) {
  const input = h("input", {
    type: "search",
    name: "find",
    placeholder: "Find a mailbox, like 51.254@bit",
    "aria-label": "Find a mailbox",
    "aria-keyshortcuts": "/",
    required: true,
    pattern: ".*[@:].*",
    title: "An address, like 51.254@bit or 0:13310",
    autocapitalize: "off",
    spellcheck: "false",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    navigate(mailboxPath(input.value.trim()));
  };
  return h("form", { role: "search", onsubmit }, input, h("kbd", { "aria-hidden": "true" }, "/"));
}

function showStaleness({ main, light, warning }) {
  const stale = staleness();
  main.classList.toggle("stale", stale !== null);
  if (!stale) {
    light.className = "light ok";
    update(light, "Live");
    update(warning);
    return;
  }
  light.className = stale.isGone ? "light critical" : "light warning";
  update(light, stale.isGone ? "No answer" : "Stale");
  update(
    warning,
    h("b", {}, sentence(stale.reason)),
    stale.loadedAt && ` These figures are from ${timeOfDay(stale.loadedAt)}.`,
    " The page keeps trying.",
  );
}

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[name=find]");
  if (event.key === "/" && search && !event.target.closest("input, dialog")) {
    event.preventDefault();
    search.focus();
  }
});
