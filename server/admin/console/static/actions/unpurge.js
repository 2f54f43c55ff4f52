// Brings purged Tells back.

import { postLong } from "../lib/api.js";
import { count, dateAndTime } from "../lib/format.js";
import { notice } from "../lib/widgets.js";
import { openDialog } from "./dialog.js";
import { timeField } from "./fields.js";
import { beforeText, selection, selectionFields, senderTable, tellsText } from "./selection.js";

const ifUnfinished = "Some Tells may be back. The same unpurge brings back the rest.";

// Why a purged Tell is not brought back, by the name of its count in the result.
const obstacles = {
  held: "the mailbox holds the same GUID again",
  blocked: "the sender is blocked. Name the sender, or lift the block",
  at_quota: "the mailbox is full",
  expired: "the retention has passed",
  unreadable: "the log is damaged there",
};

// unpurgeDialog takes the first values of its fields: mailbox and sender.
export function unpurgeDialog(initial) {
  openDialog({
    title: "Bring purged Tells back",
    fields: [
      selectionFields(initial),
      timeField("Purged since", "purged_since"),
      timeField("Purged before", "purged_until"),
    ],
    isReady: Boolean(initial.mailbox ?? initial.sender),
    preview: (values, call) => preview(selection(values), call),
    apply: (values, call) => apply(selection(values), call),
    ifUnfinished,
  });
}

// undoDialog has no fields, since a time field would round the moments at which the purge began and ended.
export function undoDialog(filters) {
  openDialog({
    title: "Undo the purge",
    isReady: true,
    preview: (_values, call) => preview(filters, call),
    apply: (_values, call) => apply(filters, call),
    ifUnfinished,
  });
}

async function preview(filters, { signal, onProgress }) {
  const isNarrowed = filters.mailbox ?? filters.sender ?? filters.guid ?? filters.purged_since;
  if (!isNarrowed) {
    return { content: notice("info", "Name a mailbox, a sender, a GUID or the time of the purge.") };
  }
  const result = await postLong("/unpurge", { ...filters, apply: false }, signal, onProgress);
  if (result.tells === 0) {
    return { content: notice("info", "There is nothing to bring back.", ...leftOut(result)) };
  }
  return {
    content: [
      notice(
        "warning",
        `This will bring back ${tellsText(filters, result)}.`,
        beforeText(filters),
        purgeTimes(result),
        "All later mail stays. What comes back is unacked, and follows it.",
        ...leftOut(result),
      ),
      senderTable(filters, result),
    ],
    confirm: `Bring back ${count(result.tells, "Tell")}`,
  };
}

async function apply(filters, { signal, onProgress }) {
  const result = await postLong("/unpurge", { ...filters, apply: true }, signal, onProgress);
  return { content: notice("ok", `Brought back ${tellsText(filters, result)}.`, ...leftOut(result)) };
}

function purgeTimes(result) {
  const first = dateAndTime(result.first_purge);
  const last = dateAndTime(result.last_purge);
  return first === last ? `The purge was on ${first}.` : `The purges were between ${first} and ${last}.`;
}

function leftOut(result) {
  return Object.entries(obstacles)
    .filter(([name]) => result[name] > 0)
    .map(([name, reason]) => `${count(result[name], "Tell")} left out: ${reason}.`);
}
