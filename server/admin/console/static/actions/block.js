// Blocks a sender, and lifts a block.

import { get, post } from "../lib/api.js";
import { notice } from "../lib/widgets.js";
import { openDialog } from "./dialog.js";
import { textField } from "./fields.js";
import { purgeDialog } from "./purge.js";

const ifUnfinished = "The page of blocks shows whether the change was made.";

export function blockDialog({ sender, to }) {
  openDialog({
    title: "Block a sender",
    fields: [
      textField("Sender", { name: "sender", value: sender, required: true, placeholder: "66@bit" }),
      textField("For the recipient", { name: "to", value: to, placeholder: "Every recipient" }),
    ],
    isReady: Boolean(sender),
    preview: previewBlock,
    apply: applyBlock,
    ifUnfinished,
  });
}

// previewBlock looks the addresses up, which finds a typing mistake and gives their usual spelling.
async function previewBlock(values, { signal }) {
  const lookUp = (address) => get(`/mailboxes/${encodeURIComponent(address)}`, signal);
  const sender = await lookUp(values.sender);
  const recipient = values.to && (await lookUp(values.to));
  const block = { sender: sender.mailbox, to: recipient?.mailbox };

  const { blocks } = await get("/blocks", signal);
  const existing = blocks.find((other) => other.sender === block.sender && (!other.to || other.to === block.to));
  if (existing) {
    return { content: notice("info", `${block.sender} is already blocked for ${recipients(existing)}.`) };
  }
  const unissued = [sender, recipient].filter((box) => box?.issued === false);
  return {
    content: [
      notice(
        "warning",
        `This will refuse new Tells from ${block.sender} for ${recipients(block)}.`,
        "Tells that were delivered already stay. The block lasts until it is lifted.",
      ),
      unissued.map((box) => notice("info", `${box.mailbox} is not issued here. Is the address right?`)),
    ],
    confirm: `Block ${block.sender}`,
  };
}

async function applyBlock(block, { signal }) {
  await post("/block", { blocks: [block] }, signal);
  return {
    content: notice("ok", `${block.sender} is blocked for ${recipients(block)}.`, "Do the same on the second beacon."),
    next: { label: "Purge its Tells…", open: () => purgeDialog({ sender: block.sender, mailbox: block.to }) },
  };
}

export function unblockDialog({ sender, to }) {
  const block = { sender, to: to ?? undefined };
  openDialog({
    title: "Lift a block",
    isReady: true,
    preview: (_values, call) => previewUnblock(block, call),
    apply: (_values, call) => applyUnblock(block, call),
    ifUnfinished,
  });
}

async function previewUnblock(block, { signal }) {
  const { blocks } = await get("/blocks", signal);
  const others = blocks.filter((other) => other.sender === block.sender && (other.to ?? undefined) !== block.to);
  const remaining = others.length > 0 && `It stays blocked for ${recipientList(others)}.`;
  return {
    content: notice(
      "warning",
      `This will lift the block of ${block.sender} for ${recipients(block)}.`,
      remaining,
      "Tells that were refused or purged do not come back by this.",
    ),
    confirm: `Unblock ${block.sender}`,
  };
}

async function applyUnblock(block, { signal }) {
  const { changed } = await post("/unblock", { blocks: [block] }, signal);
  const text =
    changed > 0 ? `The block of ${block.sender} for ${recipients(block)} is lifted.` : "That block was lifted already.";
  return { content: notice("ok", text) };
}

function recipients(block) {
  return block.to ?? "every recipient";
}

function recipientList(blocks) {
  const shown = 5;
  const names = blocks.slice(0, shown).map(recipients).join(", ");
  return blocks.length > shown ? `${names} and ${blocks.length - shown} more` : names;
}
