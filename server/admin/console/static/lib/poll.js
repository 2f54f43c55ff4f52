// Repeats the calls that keep a page fresh, and knows when they fail to.

// A call that has taken this long counts as failed until it is answered.
const lateMs = 6000;
// A call that got no answer is repeated this soon, so that the whole page recovers together.
const retryMs = 2000;

const polls = new Set();

// poll calls load now, and again intervalMs after each call ends, until the signal fires or load
// returns false. It rests while the tab is hidden.
export function poll(signal, intervalMs, load) {
  const state = { loadedAt: null, pendingSince: null, error: null, wake() {} };
  polls.add(state);
  signal.addEventListener("abort", () => polls.delete(state));
  repeat(state, intervalMs, load);
}

async function repeat(state, intervalMs, load) {
  while (polls.has(state)) {
    // This is set up first, so that a refresh during the call is not lost.
    const woken = new Promise((resolve) => (state.wake = resolve));
    if (!document.hidden) {
      await loadOnce(state, load);
    }
    const pauseMs = state.error?.status === 0 ? retryMs : intervalMs;
    await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, pauseMs))]);
  }
}

async function loadOnce(state, load) {
  state.pendingSince = Date.now();
  try {
    const goesOn = await load();
    if (goesOn === false) {
      polls.delete(state);
    }
    state.loadedAt = Date.now();
    state.error = null;
  } catch (error) {
    state.error = error;
    if (error.status === undefined) {
      reportError(error); // It is a bug of the console, and no answer of the beacon.
    }
  }
  state.pendingSince = null;
}

// refresh has every poll load at once.
export function refresh() {
  polls.forEach((state) => state.wake());
}

// staleness returns null if all is fresh. Otherwise it says why not, and when the figures were
// loaded, if ever.
export function staleness() {
  const isLate = (state) => state.pendingSince !== null && Date.now() - state.pendingSince > lateMs;
  const stale = [...polls].find((state) => state.error) ?? [...polls].find(isLate);
  if (!stale) {
    return null;
  }
  return {
    isGone: stale.error?.status === 0,
    reason: stale.error?.message ?? "The beacon is slow to answer.",
    loadedAt: stale.loadedAt,
  };
}

document.addEventListener("visibilitychange", refresh);
