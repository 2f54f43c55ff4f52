// Who sent, received and was refused the most. This is where a flood shows.

import { blockDialog } from "../actions/block.js";
import { purgeDialog } from "../actions/purge.js";
import { unpurgeDialog } from "../actions/unpurge.js";
import { get, isOperator } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { count, duration, number, percent } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import * as ui from "../lib/widgets.js";

const windows = [
  [300, "5 min"],
  [900, "15 min"],
  [3600, "1 hour"],
  [21600, "6 hours"],
  [86400, "1 day"],
];
const shownRanks = 10;

export function sendersPage(main, signal) {
  const { seconds, picker } = ui.windowPicker(windows, 3600);
  const content = h("div", { class: "stack" }, ui.loading());
  const unpurge = isOperator() && ui.button("Unpurge…", () => unpurgeDialog({}));
  const covered = h("span", {});
  main.append(
    ui.pageHeading("Senders", ["Who sent, received and was refused the most", covered], unpurge, picker),
    content,
  );

  poll(signal, 4000, async () => {
    const [top, { blocks }] = await Promise.all([
      get(`/top?seconds=${seconds}&limit=${shownRanks}`, signal),
      get("/blocks", signal),
    ]);
    const blocked = new Set(blocks.filter((block) => !block.to).map((block) => block.sender));
    update(covered, ` in the last ${duration(top.seconds)}`);
    update(
      content,
      h("div", { class: "notices" }, ui.silentNodes(top.silent_nodes)),
      sendersCard(top.senders, blocked),
      h("div", { class: "columns" }, recipientsCard(top.recipients), refusedCard(top.refused, blocked)),
    );
  });
}

function sendersCard(ranking, blocked) {
  const actions = ({ mailbox: sender }) => [
    ui.button("Block…", () => blockDialog({ sender }), {
      "aria-label": `Block ${sender}`,
      disabled: blocked.has(sender),
    }),
    ui.button("Purge…", () => purgeDialog({ sender }), { "aria-label": `Purge the Tells of ${sender}` }),
  ];
  return rankingCard(ranking, {
    title: "Busiest senders",
    total: count(ranking.total, "delivery", "deliveries"),
    columns: [senderColumn(blocked), ...countColumns(ranking, "Deliveries"), ui.actionsColumn(actions)],
    textIfEmpty: "Nobody has sent a Tell in this time.",
  });
}

function recipientsCard(ranking) {
  const recipient = { title: "Recipient", cell: (rank) => ui.mailboxLink(rank.mailbox) };
  return rankingCard(ranking, {
    title: "Busiest recipients",
    colour: "teal",
    total: count(ranking.total, "delivery", "deliveries"),
    columns: [recipient, ...countColumns(ranking, "Deliveries")],
    textIfEmpty: "Nobody has received a Tell in this time.",
  });
}

function refusedCard(ranking, blocked) {
  return rankingCard(ranking, {
    title: "Most refused senders",
    colour: "rose",
    total: count(ranking.total, "non-delivery", "non-deliveries"),
    columns: [senderColumn(blocked), ...countColumns(ranking, "Refused")],
    textIfEmpty: "Nobody was refused in this time.",
  });
}

function rankingCard(ranking, { title, colour, total, columns, textIfEmpty }) {
  return ui.card(
    { title, aside: ui.hint(total) },
    h("div", { class: colour }, ui.table(columns, ranking.ranks, textIfEmpty)),
    ranking.margin > 0 && ui.hint(`A count may be too low by up to ${number(ranking.margin)}.`),
  );
}

function senderColumn(blocked) {
  const cell = (rank) => [
    ui.mailboxLink(rank.mailbox),
    " ",
    blocked.has(rank.mailbox) && ui.badge("critical", "blocked"),
  ];
  return { title: "Sender", cell };
}

function countColumns({ ranks, total }, title) {
  const share = (rank) => h("span", { class: "share" }, percent(rank.count, total));
  return [
    { title: "Share", kind: "bar", cell: (rank) => ui.bar(rank.count, ranks[0].count, "Against the busiest") },
    { title, kind: "number", cell: (rank) => [number(rank.count), " ", share(rank)] },
  ];
}
