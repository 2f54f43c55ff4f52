// The senders that the beacon refuses.

import { blockDialog, unblockDialog } from "../actions/block.js";
import { purgeDialog } from "../actions/purge.js";
import { get, isOperator } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import * as ui from "../lib/widgets.js";

const shownBlocks = 200;

export function blocksPage(main, signal) {
  let list = null;
  const summary = h("div", {});
  const content = h("div", {}, ui.loading());
  const filter = h("input", {
    type: "search",
    name: "filter",
    placeholder: "Filter by address",
    "aria-label": "Filter by address",
    oninput: show,
  });
  const add = isOperator() && ui.button("Block a sender…", () => blockDialog({}), { class: "primary" });
  main.append(
    ui.pageHeading("Blocks", "A blocked sender's Tells are refused until the block is lifted", add),
    ui.card({ title: "Blocked senders", aside: filter }, content, summary),
  );

  function show() {
    if (!list) {
      return;
    }
    const part = filter.value.trim().toLowerCase();
    const matches = list.blocks.filter((block) => block.sender.includes(part) || block.to?.includes(part));
    update(content, blockTable(matches.slice(0, shownBlocks), part ? "No block matches." : "Nobody is blocked."));
    update(
      summary,
      ui.hint(
        `${count(list.blocks.length, "block")}, of at most ${number(list.max_blocks)}.`,
        matches.length > shownBlocks && ` The first ${shownBlocks} are shown; the filter finds the others.`,
      ),
    );
  }

  poll(signal, 5000, async () => {
    list = await get("/blocks", signal);
    show();
  });
}

export function blockTable(blocks, textIfEmpty) {
  const actions = (block) => [
    ui.button("Unblock…", () => unblockDialog(block), { "aria-label": `Unblock ${block.sender}` }),
    ui.button("Purge…", () => purgeDialog({ sender: block.sender, mailbox: block.to }), {
      "aria-label": `Purge the Tells of ${block.sender}`,
    }),
  ];
  const columns = [
    { title: "Sender", cell: (block) => ui.mailboxLink(block.sender) },
    { title: "Blocked for", cell: (block) => (block.to ? ui.mailboxLink(block.to) : "Every recipient") },
    ui.actionsColumn(actions),
  ];
  return ui.table(columns, blocks, textIfEmpty);
}
