import { get } from "../shared/api.js";
import { $, el, redraw } from "../shared/dom.js";
import { count, say, since, when } from "../shared/words.js";
import { go, here, linkTo } from "./address.js";
import { outbox } from "./outbox.js";
import { customerName } from "./parts.js";

const FOLDERS = ["approvals", "hand_offs", "all"];
const SIGNS = ["rated_down", "handed_off", "refused"]; // that the assistant could not answer
const field = $("#search input");
let shown = { key: null, threads: [] };

const asked = ({ folder = "approvals", search, after } = here()) => ({ folder, search, after });

export async function updateInbox() {
  const key = JSON.stringify(asked());
  const isSame = key === shown.key;
  if (!isSame) field.value = asked().search ?? "";
  $("#rows").ariaBusy = !isSame;
  const found = await get("api/staff/inbox", asked());
  if (key !== JSON.stringify(asked())) return;
  const isPointedAt = isSame && matchMedia("(hover)").matches && $("#rows").matches(":hover");
  shown = { ...found, key, threads: isPointedAt ? inPlace(found.threads) : found.threads };
  $("#rows").ariaBusy = false;
  draw();
  if (!isSame) $("#rows").scrollTop = 0;
}

// Under the pointer, no row moves: one that has left the list is greyed, and new ones go last.
function inPlace(fresh) {
  const byName = new Map(fresh.map((each) => [each.thread, each]));
  const kept = shown.threads.map((old) => byName.get(old.thread) ?? { ...old, isGone: true });
  return [...kept, ...fresh.filter(({ thread }) => !kept.some((each) => each.thread === thread))];
}

function draw() {
  const { threads, counts, next, indexing } = shown;
  const { folder, search, after } = asked();
  const waiting = counts.approvals + counts.hand_offs;
  document.title = `${waiting ? `(${waiting}) ` : ""}${say("desk")}`;
  const tab = (name, ...label) =>
    linkTo({ folder: name, search: null, after: null }, name === folder && !search, label);
  redraw($("#folders"), [here(), counts], () =>
    FOLDERS.map((each) => tab(each, say(each), counts[each] > 0 && el("mark", count(counts[each])))),
  );
  redraw($("#signs"), here(), () => SIGNS.map((each) => tab(each, say(`folder_${each}`))));
  const minute = Math.floor(Date.now() / 60_000);
  const unsent = threads.map(({ thread }) => outbox.hasFailed(thread));
  redraw($("#rows"), [here(), threads, minute, unsent, indexing], () => [
    indexing && el("li.empty", say("still_indexing")),
    threads.length ? threads.map(row) : el("li.empty", say("nothing")),
  ]);
  redraw($("#pages"), [here(), next], () => [
    after && linkTo({ after: null }, false, say("first_page")),
    next && linkTo({ after: next }, false, say("next_page")),
  ]);
}

function row(each) {
  const { thread, approval, approval_since, hand_off_since, taken_by, isGone } = each;
  const { search } = asked();
  const folder = !search && asked().folder;
  const isOpen = thread === here().thread;
  const waits = [approval_since, hand_off_since].filter(Boolean);
  const time = waits.length
    ? say("waiting_for", { time: since(Math.min(...waits)) })
    : when(each.updated);
  const tags = [
    approval && folder !== "approvals" && say("approval"),
    hand_off_since && folder !== "hand_offs" && say("hand_off"),
    each.rated_down && say("rated_down"),
    each.refused && say("folder_refused"),
    taken_by && say("taken_by", { name: taken_by }),
  ];
  const link = linkTo(
    { thread, pane: null },
    isOpen,
    el(
      "div",
      el("b.preview", customerName(each.customer)),
      each.unread && !isOpen && el("mark", say("unread")),
      outbox.hasFailed(thread) && el("small.warn", say("not_sent")),
      el("small", time),
    ),
    el("div.preview", each.match ? marked(each.match, search) : (approval ?? each.preview)),
    el("small.preview", tags.filter(Boolean).join(" · ")),
  );
  return el(isGone ? "li.gone" : "li", link);
}

// The text, with the words that were searched for marked, whatever their case and accents.
function marked(text, search) {
  const fold = (each) => each.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
  const letters = [...text];
  const folded = letters.flatMap((each, at) => fold(each).split("").map((unit) => [unit, at]));
  const words = fold(search).match(/[\p{L}\p{N}\p{M}]+/gu) ?? [];
  const whole = folded.map(([unit]) => unit).join("");
  const parts = [];
  let end = 0;
  for (const { 0: word, index } of whole.matchAll(new RegExp(words.join("|") || "(?!)", "g"))) {
    const [from, to] = [Math.max(folded[index][1], end), folded[index + word.length - 1][1] + 1];
    parts.push(letters.slice(end, from), el("mark.hit", letters.slice(from, (end = to))));
  }
  return [parts, letters.slice(end)];
}

field.placeholder = say("search");
$("#search").onsubmit = (event) => {
  event.preventDefault();
  shown.key = null;
  go({ search: field.value.trim(), after: null });
};
field.oninput = () => field.value || go({ search: null, after: null });
