import { browser, tab } from "./store.js";

export const session = { token: null, hasEnded: false };

const signOuts = () => new BroadcastChannel("frugal sign-out");

// Calls `use(token)` now, and again whenever the user signs in, in this tab or another. A token
// comes in the address's fragment, which browsers send to no server.
export function watchToken(page, use) {
  const current = () => browser.get("token", page);
  const fromAddress = () => {
    const given = new URLSearchParams(location.hash.slice(1)).get("token");
    if (given) {
      history.replaceState(null, "", location.pathname + location.search);
      keepToken(page, given);
    }
    use(current());
  };
  addEventListener("hashchange", fromAddress);
  addEventListener("storage", () => current() !== session.token && use(current()));
  signOuts().onmessage = ({ data }) => data === page && forget(page);
  fromAddress();
}

export const keepToken = (page, token) => browser.set("token", page, token);

export function signOut(page) {
  signOuts().postMessage(page);
  forget(page);
}

function forget(page) {
  for (const store of [browser, tab]) for (const key of store.keys(page)) store.take(...key);
  location.reload();
}

// `status` is HTTP's, or 0 if no answer came.
export class RequestError extends Error {
  constructor(status) {
    super(`HTTP ${status}`);
    this.status = status;
  }
}

function noAnswer() {
  throw new RequestError(0);
}

export async function request(path, body, signal = AbortSignal.timeout(30_000)) {
  const { token } = session;
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { "content-type": "application/json", authorization: token ? `Bearer ${token}` : "" },
    body: body && JSON.stringify(body),
    signal,
  }).catch(noAnswer);
  if (response.ok) return response;
  if (response.status === 401 && token === session.token) session.hasEnded = true;
  throw new RequestError(response.status);
}

export const query = (values) =>
  new URLSearchParams(Object.entries(values).filter(([, value]) => value || value === 0));
const json = (response) => response.json().catch(noAnswer);
export const get = (path, values = {}) => request(`${path}?${query(values)}`).then(json);
export const post = (path, body, signal) => request(path, body, signal).then(json);

// For `.catch`: a thread that has no message yet does not exist on the server.
export function unlessMissing(error) {
  if (error.status !== 404) throw error;
}

// Runs `work` again and again, `pause()` milliseconds apart, while the page is in view. Gives a
// function that runs it at once. Runs never overlap.
export function poll(work, pause) {
  let timer;
  let latest = Promise.resolve();
  const now = () =>
    (latest = latest.then(async () => {
      clearTimeout(timer);
      await work().catch(reportError);
      timer = setTimeout(() => document.hidden || now(), pause());
    }));
  document.addEventListener("visibilitychange", () => document.hidden || now());
  addEventListener("online", now);
  return now;
}
