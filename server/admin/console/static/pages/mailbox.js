// One mailbox: why its mail did or did not arrive, and what can be done about it.

import { blockDialog } from "../actions/block.js";
import { purgeDialog } from "../actions/purge.js";
import { unpurgeDialog } from "../actions/unpurge.js";
import { get, isOperator } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { count, number, sentence } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import * as ui from "../lib/widgets.js";
import { blockTable } from "./blocks.js";
import { devicesCard, latestCard, nonDeliveriesCard, sendersCard } from "./mailbox_tables.js";

// Each call reads the whole mailbox, and asks every node.
const intervalMs = 10_000;

export function mailboxPage(main, signal) {
  const address = addressInPath();
  const content = h("div", { class: "stack" }, ui.pageHeading(address, "Mailbox"), ui.loading());
  main.append(content);

  poll(signal, intervalMs, async () => {
    try {
      update(content, mailboxView(await get(`/mailboxes/${encodeURIComponent(address)}`, signal)));
      return true;
    } catch (error) {
      const isBadAddress = [400, 404, 422].includes(error.status);
      if (!isBadAddress) {
        throw error;
      }
      update(content, ui.pageHeading("No such address", address), ui.notice("warning", sentence(error.message)));
      return false;
    }
  });
}

function addressInPath() {
  const escaped = location.pathname.split("/")[2];
  try {
    return decodeURIComponent(escaped);
  } catch {
    return escaped; // The beacon will say that it is no address.
  }
}

function mailboxView(box) {
  const { mailbox } = box;
  const tools = isOperator() && [
    ui.button("Purge…", () => purgeDialog({ mailbox })),
    ui.button("Unpurge…", () => unpurgeDialog({ mailbox })),
  ];
  const findings = box.findings.map((finding) => ui.notice(finding.severity, ui.withLinks(finding.text)));
  return [
    ui.pageHeading(mailbox, "Mailbox", tools),
    h(
      "div",
      { class: "main-and-side" },
      ui.card(
        { title: "Does its mail arrive?" },
        h("div", { class: "findings" }, findings, ui.silentNodes(box.silent_nodes)),
      ),
      h("div", { class: "card summary" }, summary(box)),
    ),
    h(
      "div",
      { class: "main-and-side" },
      h("div", { class: "stack" }, sendersCard(box), nonDeliveriesCard(box)),
      h("div", { class: "stack" }, isOperator() && asSenderCard(mailbox), devicesCard(box), blocksCard(box)),
    ),
    latestCard(box),
  ];
}

function summary(box) {
  const perNode = box.nodes.map((node) => `${number(node.parked_polls)} on ${node.name}`);
  const damaged = box.damaged > 0 ? `, ${number(box.damaged)} damaged` : "";
  return ui.figures(
    ["Coin", coinText(box), box.coin_error],
    ["Tells", number(box.tells), `of at most ${number(box.max_tells_per_mailbox)}${damaged}`],
    ["Senders", number(box.sender_count)],
    ["Listening", count(box.parked_polls, "poll"), perNode.length > 1 ? perNode.join(", ") : "parked now"],
  );
}

function coinText(box) {
  if (box.coin_error || typeof box.issued !== "boolean") {
    return "Unknown";
  }
  return box.issued ? "Issued" : "Not issued";
}

function blocksCard(box) {
  return ui.card({ title: "Blocks" }, blockTable(box.blocks, "No block concerns this address."));
}

function asSenderCard(sender) {
  return ui.card(
    { title: "As a sender" },
    ui.hint(`These apply to what ${sender} sends, in all mailboxes.`),
    h(
      "div",
      { class: "tools" },
      ui.button("Block this sender…", () => blockDialog({ sender })),
      ui.button("Purge everywhere…", () => purgeDialog({ sender })),
      ui.button("Unpurge everywhere…", () => unpurgeDialog({ sender })),
    ),
  );
}
