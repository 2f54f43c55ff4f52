// The first page: what is wrong, the live charts, the store, and who did what lately.

import { undoDialog } from "../actions/unpurge.js";
import { get, isOperator } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { bytes, count, duration, number, sentence } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { onStatus } from "../lib/status.js";
import * as ui from "../lib/widgets.js";
import { liveCharts } from "./overview_charts.js";

const windows = [
  [300, "5 min"],
  [900, "15 min"],
  [3600, "1 hour"],
];

export function overviewPage(main, signal) {
  const { seconds, picker } = ui.windowPicker(windows, 900);
  const subtitle = h("span", {});
  const problems = h("div", { class: "notices", role: "status" });
  const store = h("div", {}, ui.loading());
  const senders = h("div", {}, ui.loading());
  const changes = h("div", {}, ui.loading());
  const allSenders = h("a", { href: `/senders?seconds=${seconds}` }, "See all");

  main.append(
    ui.pageHeading("Overview", subtitle, picker),
    problems,
    liveCharts(seconds, signal),
    h(
      "div",
      { class: "columns" },
      ui.card({ title: "Store" }, store),
      ui.card({ title: "Busiest senders", aside: allSenders }, senders),
      ui.card({ title: "Recent changes" }, changes),
    ),
  );

  onStatus(signal, (status) => {
    update(subtitle, `Holding ${count(status.tells, "Tell")}, with ${count(status.parked_polls, "parked poll")}`);
    update(problems, problemNotices(status));
    update(store, storeFacts(status));
  });
  poll(signal, 5000, async () => {
    const top = await get(`/top?seconds=${seconds}&limit=6`, signal);
    update(senders, ui.silentNodes(top.silent_nodes), senderTable(top.senders));
  });
  poll(signal, 5000, async () => {
    const recent = await get("/changes", signal);
    update(changes, ui.silentNodes(recent.silent_nodes), changeList(recent.changes));
  });
}

function problemNotices({ problems, silent_nodes: silentNodes }) {
  if (problems.length === 0 && silentNodes.length === 0) {
    return ui.notice("ok", "All is well.");
  }
  const notices = problems.map((problem) => ui.notice(problem.severity, ui.withLinks(problem.text), problem.action));
  return [notices, ui.silentNodes(silentNodes)];
}

function storeFacts(status) {
  const used = status.log_bytes + status.index_bytes;
  return [
    ui.bar(used, used + status.free_disk_bytes, "The store's share of the space that it can have"),
    h("p", { class: "forecast" }, status.forecast.text),
    ui.facts(
      ["Log and index", `${bytes(status.log_bytes)} + ${bytes(status.index_bytes)}`],
      ["Retention", duration(status.retention_seconds)],
      ["Oldest Tell", status.tells > 0 ? duration(status.oldest_tell_age_seconds) : "None"],
      ["Last backup", ui.backupAge(status)],
    ),
  ];
}

function senderTable({ ranks }) {
  const columns = [
    { title: "Sender", cell: (rank) => ui.mailboxLink(rank.mailbox) },
    { title: "Share", kind: "bar", cell: (rank) => ui.bar(rank.count, ranks[0].count, "Against the busiest") },
    { title: "Deliveries", kind: "number", cell: (rank) => number(rank.count) },
  ];
  return ui.table(columns, ranks, "Nobody has sent a Tell in this time.");
}

function changeList(changes) {
  if (changes.length === 0) {
    return ui.empty("Nobody has changed anything lately.");
  }
  const entry = (change) =>
    h(
      "li",
      {},
      h("p", {}, ui.withLinks(sentence(change.text))),
      ui.hint(h("b", {}, change.by), Boolean(change.node) && ` on ${change.node}`, " · ", ui.ago(change.time)),
      isOperator() && change.undo && ui.button("Undo…", () => undoDialog(change.undo)),
    );
  return h("ol", { class: "changes" }, changes.map(entry));
}
