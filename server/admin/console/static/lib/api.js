// Calls the admin API, and keeps the session with which it does so.

const storageKey = "beacon.session";
const timeoutMs = 20_000;

let sessionChanged = () => {};

// An APIError has the HTTP status, or 0 if there was no answer.
class APIError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// session returns {secret, name, role}, or null.
export function session() {
  return JSON.parse(localStorage.getItem(storageKey));
}

export function isOperator() {
  return session()?.role === "operator";
}

// onSessionChange also hears of other tabs. If the beacon ended the session, the listener gets the reason.
export function onSessionChange(listener) {
  sessionChanged = listener;
  addEventListener("storage", () => listener());
}

// logIn takes a login code or a token. Neither is stored, only the session that it buys.
export async function logIn(secret) {
  const started = await readJSON(await send("POST", "/sessions", { body: { secret }, signal: withTimeout() }));
  localStorage.setItem(storageKey, JSON.stringify(started));
  sessionChanged();
}

// logOut forgets the session even if the beacon cannot be told.
export function logOut() {
  const { secret } = session();
  forgetSession();
  send("DELETE", "/session", { secret }).catch(() => {});
}

function forgetSession(reason) {
  localStorage.removeItem(storageKey);
  sessionChanged(reason);
}

export async function get(path, signal) {
  return readJSON(await sendInSession("GET", path, { signal: withTimeout(signal) }));
}

export async function post(path, body, signal) {
  return readJSON(await sendInSession("POST", path, { body, signal: withTimeout(signal) }));
}

// postLong makes a call that answers in lines of JSON, and returns its result. It has no timeout.
export async function postLong(path, body, signal, onProgress) {
  const response = await sendInSession("POST", path, { body, signal });
  for await (const line of readLines(response)) {
    if (line.progress) {
      onProgress(line.progress);
    } else if (line.error) {
      throw new APIError(line.error.status, line.error.detail);
    } else if (line.result) {
      return line.result;
    }
  }
  throw new APIError(0, "The beacon's answer broke off.");
}

// readLines ends when the connection does, in whichever way.
async function* readLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) {
      return;
    }
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    yield* lines.filter(Boolean).map((line) => JSON.parse(line));
  }
}

async function readJSON(response) {
  try {
    return await response.json();
  } catch {
    throw new APIError(0, "The beacon's answer broke off.");
  }
}

function withTimeout(signal) {
  const timeout = AbortSignal.timeout(timeoutMs);
  return signal ? AbortSignal.any([signal, timeout]) : timeout;
}

async function sendInSession(method, path, options) {
  const secret = session()?.secret;
  try {
    return await send(method, path, { ...options, secret });
  } catch (error) {
    // A late refusal of an earlier session must not end the present one.
    if (error.status === 401 && secret === session()?.secret) {
      forgetSession(
        "Your session has ended: it expired, the beacon restarted, or its token was removed. Log in again.",
      );
    }
    throw error;
  }
}

async function send(method, path, { body, secret, signal }) {
  const headers = {};
  if (secret) {
    headers.Authorization = `Bearer ${secret}`;
  }
  if (body) {
    headers["Content-Type"] = "application/json";
  }
  let response;
  try {
    response = await fetch(`/api/v1${path}`, {
      method,
      headers,
      body: JSON.stringify(body),
      signal,
      cache: "no-store",
    });
  } catch {
    throw new APIError(0, "The beacon does not answer.");
  }
  if (!response.ok) {
    const problem = await response.json().catch(() => ({})); // A proxy's error is not JSON.
    throw new APIError(response.status, problem.detail ?? `The answer was HTTP status ${response.status}.`);
  }
  return response;
}
