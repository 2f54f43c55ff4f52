// Purges Tells from one mailbox, or one sender's from all.

import { postLong } from "../lib/api.js";
import { count } from "../lib/format.js";
import { notice } from "../lib/widgets.js";
import { openDialog } from "./dialog.js";
import { beforeText, selection, selectionFields, senderTable, tellsText } from "./selection.js";
import { undoDialog } from "./unpurge.js";

// purgeDialog takes the first values of its fields: mailbox, sender and guid.
export function purgeDialog(initial) {
  openDialog({
    title: "Purge Tells",
    fields: selectionFields(initial),
    isReady: true,
    preview: (values, call) => preview(selection(values), call),
    apply: (values, call) => apply(selection(values), call),
    ifUnfinished: "Some Tells may be gone. The same purge removes the rest, and an unpurge brings them back.",
  });
}

async function preview(filters, { signal, onProgress }) {
  if (filters.all_mailboxes && !filters.sender) {
    return { content: notice("info", "Name a mailbox or a sender.") };
  }
  const result = await postLong("/purge", { ...filters, apply: false }, signal, onProgress);
  if (result.tells === 0) {
    return { content: notice("info", "No Tell matches, so there is nothing to purge.", unreadableText(result)) };
  }
  return {
    content: [
      notice(
        "warning",
        `This will remove ${tellsText(filters, result)}.`,
        beforeText(filters),
        filters.mailbox && keptText(result),
        unreadableText(result),
        "An unpurge can bring them back until they expire.",
      ),
      senderTable(filters, result),
    ],
    confirm: `Purge ${count(result.tells, "Tell")}`,
  };
}

async function apply(filters, { signal, onProgress }) {
  const result = await postLong("/purge", { ...filters, apply: true }, signal, onProgress);
  const undo = { ...filters, purged_since: result.began, purged_until: result.ended };
  return {
    content: notice("ok", `Removed ${tellsText(filters, result)}.`, "Do the same on the second beacon."),
    next: result.tells > 0 && { label: "Undo…", open: () => undoDialog(undo) },
  };
}

function keptText({ kept }) {
  return kept > 0 ? `The mailbox keeps ${count(kept, "Tell")}.` : "The mailbox will be empty.";
}

function unreadableText({ unreadable }) {
  return (
    unreadable > 0 &&
    `No filter can judge ${count(unreadable, "damaged Tell")}. A purge without filters takes those too.`
  );
}
