// What a purge and an unpurge share: the choice of Tells, and the words for it.

import { count, dateAndTime, number } from "../lib/format.js";
import { hint, table } from "../lib/widgets.js";
import { apiTime, textField, timeField } from "./fields.js";

const shownSenders = 5;

export function selectionFields({ mailbox, sender, guid }) {
  return [
    textField("In the mailbox", { name: "mailbox", value: mailbox, placeholder: "All mailboxes" }),
    textField("From the sender", { name: "sender", value: sender, placeholder: "Any sender" }),
    textField("With the GUID", { name: "guid", value: guid, placeholder: "Any Tell" }),
    timeField("Published before", "before"),
  ];
}

// selection turns the fields' values into the API's filters.
export function selection({ mailbox, sender, guid, before, purged_since: since, purged_until: until }) {
  const where = mailbox ? { mailbox } : { all_mailboxes: true };
  return { ...where, sender, guid, before: apiTime(before), purged_since: apiTime(since), purged_until: apiTime(until) };
}

// tellsText is like "3 Tells from 66@bit in 2 mailboxes".
export function tellsText(filters, result) {
  const from = filters.sender ? ` from ${filters.sender}` : "";
  const where = filters.mailbox ?? count(result.mailboxes, "mailbox", "mailboxes");
  return `${count(result.tells, "Tell")}${from} in ${where}`;
}

export function beforeText(filters) {
  return filters.before && `These were published before ${dateAndTime(filters.before)}.`;
}

// senderTable shows whose Tells they are, unless the filters say so.
export function senderTable(filters, result) {
  if (filters.sender || result.tells === 0) {
    return null;
  }
  const senders = result.senders.slice(0, shownSenders);
  const columns = [
    { title: "Sender", cell: (row) => row.sender },
    { title: "Tells", kind: "number", cell: (row) => number(row.tells) },
  ];
  const more = result.sender_count - senders.length;
  return [table(columns, senders, "No sender is known."), more > 0 && hint(`And ${count(more, "more sender")}.`)];
}
