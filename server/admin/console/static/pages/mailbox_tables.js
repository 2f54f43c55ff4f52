// The tables on a mailbox's page.

import { blockDialog } from "../actions/block.js";
import { purgeDialog } from "../actions/purge.js";
import { h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import * as ui from "../lib/widgets.js";

const shownNonDeliveries = 20;

// The reasons of a non-delivery, as docs/server.md lists them.
const reasons = {
  not_issued: "The recipient's coin is not issued here",
  other_sender: "Another sender has used this GUID",
  blocked: "The sender is blocked",
  at_quota: "The mailbox is full",
  over_share: "The sender has had its share of the mailbox",
  rate_limited: "The sender is over the rate limit",
  over_allowance: "The sender has used its daily allowance",
  busy: "The beacon was too busy",
  disk_refused: "The disk was full or failed",
  coin_page_error: "A coin page could not be read",
  gate_refused: "The upstream refused",
  gate_down: "The upstream was down or slow",
  internal: "An error, which is in the beacon's log",
};

export function devicesCard({ devices }) {
  const columns = [
    { title: "Device", cell: (device) => device.device },
    { title: "Acked", kind: "number", cell: (device) => number(device.acked) },
    { title: "Unacked", kind: "number", cell: (device) => number(device.unacked) },
  ];
  return ui.card({ title: "Devices" }, ui.table(columns, devices, "No device has acked a Tell."));
}

export function sendersCard({ mailbox, senders, sender_count: total }) {
  const actions = ({ sender }) => [
    ui.button("Block…", () => blockDialog({ sender, to: mailbox }), { "aria-label": `Block ${sender}` }),
    ui.button("Purge…", () => purgeDialog({ sender, mailbox }), { "aria-label": `Purge the Tells of ${sender}` }),
  ];
  const columns = [
    { title: "Sender", cell: (row) => ui.mailboxLink(row.sender) },
    { title: "Tells", kind: "number", cell: (row) => number(row.tells) },
    { title: "First", cell: (row) => ui.ago(row.first) },
    { title: "Last", cell: (row) => ui.ago(row.last) },
    ui.actionsColumn(actions),
  ];
  const aside = total > senders.length && ui.hint(`the ${senders.length} busiest of ${number(total)}`);
  return ui.card(
    { title: "Senders", aside },
    scrolling("Senders", ui.table(columns, senders, "The mailbox is empty.")),
  );
}

export function latestCard({ mailbox, latest, tells }) {
  const purge = ({ guid }) =>
    guid && ui.button("Purge…", () => purgeDialog({ mailbox, guid }), { "aria-label": `Purge the Tell ${guid}` });
  const columns = [
    { title: "GUID", cell: tellName },
    { title: "Sender", cell: (tell) => tell.sender && ui.mailboxLink(tell.sender) },
    { title: "Arrived", cell: (tell) => tell.published && ui.ago(tell.published) },
    { title: "Acked by device", cell: (tell) => tell.acked_by.join(", ") || "–" },
    ui.actionsColumn(purge),
  ];
  const aside = tells > latest.length && ui.hint(`${latest.length} of ${count(tells, "Tell")}`);
  return ui.card({ title: "Latest Tells", aside }, ui.table(columns, latest.toReversed(), "The mailbox is empty."));
}

function tellName(tell) {
  if (tell.damaged) {
    return ui.badge("critical", "damaged");
  }
  return [h("code", { class: "guid" }, tell.guid), " ", tell.version > 1 && ui.badge("info", `v${tell.version}`)];
}

export function nonDeliveriesCard({ non_deliveries: all }) {
  const latest = all.toSorted((a, b) => Date.parse(b.time) - Date.parse(a.time)).slice(0, shownNonDeliveries);
  const columns = [
    { title: "Reason", cell: reasonText },
    { title: "Sender", cell: (row) => ui.mailboxLink(row.sender) },
    { title: "Recipient", cell: (row) => ui.mailboxLink(row.recipient) },
    { title: "When", cell: (row) => ui.ago(row.time) },
  ];
  const aside = all.length > latest.length && ui.hint(`the latest ${latest.length} of ${number(all.length)}`);
  const content = ui.table(columns, latest, "No Tell to or from this address was refused lately.");
  return ui.card({ title: "Not delivered", aside }, scrolling("Not delivered", content));
}

function reasonText({ reason, gate_status: status }) {
  return h("span", { title: reason }, reasons[reason] ?? reason, status > 0 && ` (status ${status})`);
}

// scrolling keeps a long table from pushing the next one out of sight.
function scrolling(label, content) {
  return h("div", { class: "scrolling", role: "group", "aria-label": label }, content);
}
