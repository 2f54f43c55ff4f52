// Keeps the beacon's status, which the header and several pages show, so that one poll serves them all.

import { get } from "./api.js";
import { poll } from "./poll.js";

const updates = new EventTarget();
let latest = null;
let clockAheadMs = 0;

export function pollStatus(signal) {
  poll(signal, 2000, async () => {
    latest = await get("/status", signal);
    clockAheadMs = Date.parse(latest.time) - Date.now();
    updates.dispatchEvent(new Event("status"));
  });
}

// onStatus calls show with the latest status, if there is one, and with each later one.
export function onStatus(signal, show) {
  updates.addEventListener("status", () => show(latest), { signal });
  if (latest) {
    show(latest);
  }
}

// secondsSince goes by the beacon's clock, since the browser's may be wrong.
export function secondsSince(time) {
  return (Date.now() + clockAheadMs - Date.parse(time)) / 1000;
}
