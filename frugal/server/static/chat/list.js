// The customer's own conversations.
import { get, session } from "../shared/api.js";
import { $, button, el, redraw } from "../shared/dom.js";
import { say, when } from "../shared/words.js";
import { tellHost } from "./host.js";

let pages = 1;
let latest = { threads: [] };

// With no domain the list is empty, as for a visitor who has no session yet.
export async function readList(domain) {
  const list = { threads: [], more: Boolean(domain), token: session.token };
  for (let page = 0; page < pages && list.more; page++) {
    const found = await get("api/threads", { domain, offset: list.threads.length });
    list.threads.push(...found.threads);
    list.more = found.more;
  }
  list.signedIn = list.threads.filter((each) => each.signed_in).map((each) => each.thread);
  if (list.token === session.token) latest = list;
  return list;
}

// `unsent` is the conversations that hold unsent text, or null to empty the list.
export function drawList(unsent, open, refresh) {
  if (!unsent) [latest, unsent] = [{ threads: [] }, []];
  const among = (rows, { thread }) => rows.find((each) => each.thread === thread);
  const rows = [...unsent.filter((each) => !among(latest.threads, each)), ...latest.threads].map(
    (each) => ({ ...each, mark: each.unread ? "unread" : among(unsent, each)?.mark }),
  );
  const row = ({ thread, preview, updated, mark }) => {
    const parts = [
      el("span.preview", preview),
      mark && el("mark", say(mark)),
      updated && el("small", when(updated)),
    ];
    return el("li", button(parts, () => open(thread), ".row", { name: thread }));
  };
  const more = () => (pages++, refresh());
  const isNew = redraw($("#threads"), [rows, latest.more], () => [
    rows.length ? rows.map(row) : el("li.empty", say("nothing")),
    latest.more && el("li.empty", button(say("more"), more)),
  ]);
  if (!isNew) return;
  const unread = rows.filter((each) => each.unread).length;
  $("#unread").textContent = unread || "";
  $("#history").ariaLabel = say("conversations") + (unread ? `, ${say("unread")}: ${unread}` : "");
  tellHost({ unread });
}

export function showList(isShown) {
  $("#list").hidden = !isShown;
  $("#chat").hidden = isShown;
  $("#history").ariaExpanded = isShown;
}
