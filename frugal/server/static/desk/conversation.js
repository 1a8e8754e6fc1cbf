// The open conversation: its messages, who has it, and the staff's replies.
import { get, post, unlessMissing } from "../shared/api.js";
import { composer } from "../shared/composer.js";
import { $, button, el, fill, redraw } from "../shared/dom.js";
import { bubble } from "../shared/message.js";
import { scroller } from "../shared/scroller.js";
import { say } from "../shared/words.js";
import { go, here, linkTo } from "./address.js";
import { updateBackground } from "./background.js";
import { drawDecisions } from "./decisions.js";
import { faqButton } from "./faq.js";
import { outbox } from "./outbox.js";
import { customerName } from "./parts.js";
import { updateTurns } from "./turns.js";

const scroll = scroller($("#scroll"), $("#jump"));
const box = composer("desk", $("#compose"), write);
box.field.placeholder = say("write_as_staff");

let open = null; // { thread, me, act, next, ids, standing }

// Runs as soon as the address changes, so that nothing of one customer's stays under another's.
export function select(me, act) {
  const { thread, pane } = here();
  document.body.dataset.pane = thread ? (pane ?? "conversation") : "inbox";
  [$("#open").hidden, $("#none").hidden] = [!thread, Boolean(thread)];
  if (thread === open?.thread && me === open?.me) return;
  open = thread && { thread, me, act, next: 0, ids: new Set() };
  fill($("#log"));
  for (const part of ["#bar", "#taken", "#totals", "#live", "#decisions", "#background"]) {
    redraw($(part), null, () => []);
  }
  if (open) box.open(me.shop, me.name, thread);
  scroll.toEnd();
}

export async function updateConversation() {
  const asked = open;
  if (!asked) return;
  const { thread } = asked;
  const found = await get("api/messages", { thread, start: asked.next }).catch(unlessMissing);
  const standing = found && (await get("api/staff/thread", { thread }));
  if (asked !== open) return;
  outbox.remove((each) => each.thread === thread && !found); // it was erased
  if (!found) return go({ thread: null });
  Object.assign(open, { standing, next: found.next });
  drawMessages(found, standing);
  outbox.remove(({ id }) => open.ids.has(id));
  drawOutbox();
  drawBar(open);
  if (standing.unread) await post("api/staff/read", { thread, to: found.next });
  updateBackground(asked, () => asked === open);
  await updateTurns(asked, () => asked === open);
}

function drawMessages({ messages, ratings }, { customer, authors, handed_off }) {
  $("#log").ariaLive = open.ids.size ? "polite" : "off";
  for (const message of messages) {
    const staff = message.staff && (authors[message.id] ?? say("staff"));
    const author = message.role === "user" ? customerName(customer) : staff || say("assistant");
    const node = $("#log").appendChild(bubble(message, author));
    Object.assign(node.dataset, { id: message.id, position: message.position });
    node.classList.toggle("staff", Boolean(staff));
    node.text = message.text;
    node.append(el("small.rating"));
    open.ids.add(message.id);
  }
  for (const node of $("#log").querySelectorAll(".rating")) {
    const up = ratings[node.parentNode.dataset.id];
    const isUnanswered = up === false || (handed_off && node.parentNode.matches(".user"));
    redraw(node, [up, isUnanswered], () => [
      up !== undefined && el(up ? "span" : "span.warn", say(up ? "rated_up" : "rated_down")),
      isUnanswered && faqButton(node.parentNode),
    ]);
  }
  if (messages.length) scroll.announce();
}

function drawBar({ thread, me, act, standing: { customer, taken_by, approval, ticket } }) {
  const { pane, turns } = here();
  const take = () => act(() => post("api/staff/take", { thread, release: Boolean(taken_by) }));
  const todo = Boolean(approval) + Boolean(ticket);
  const name = taken_by !== me.name && taken_by;
  redraw($("#taken"), [name], () => name && say("colleague_has_it", { name }));
  redraw($("#bar"), [here(), customer, taken_by, todo], () => [
    el("span.back", linkTo({ thread: null, pane: null }, false, el("span.unseen", say("inbox")))),
    el(
      "div",
      el("h2.preview", customerName(customer)),
      taken_by && el("small.preview", say("taken_by", { name: taken_by })),
    ),
    button(say(taken_by ? "release" : "take"), take, "", { name: "take" }),
    el(
      "nav",
      linkTo({ pane: null, turns: null }, !pane && !turns, say("conversation")),
      linkTo({ pane: null, turns: 1 }, !pane && turns, say("turns")),
      el("span.narrow", linkTo({ pane: "details" }, pane, say("details"), el("mark", todo || ""))),
    ),
  ]);
}

function drawOutbox() {
  if (!open) return;
  const { thread, me } = open;
  const replies = outbox.of(thread);
  const edit = () => {
    box.write([...replies.map((each) => each.text), box.field.value].join("\n").trim());
    outbox.remove((each) => each.thread === thread);
    drawOutbox();
  };
  redraw($("#live"), [replies, outbox.hasFailed(thread)], () => [
    replies.map(({ text }) => bubble({ role: "staff", text }, me.name)),
    outbox.hasFailed(thread) &&
      el(
        "div.buttons",
        el("span.warn", say("not_sent")),
        button(say("retry"), deliver),
        button(say("edit"), edit),
      ),
  ]);
  if (open.standing) drawDecisions(open);
}

function write(text) {
  if (!open) return;
  box.write("");
  outbox.add(open.thread, text);
  deliver();
  scroll.toEnd();
}

async function deliver() {
  const sent = open.act(() => outbox.send(open.thread));
  drawOutbox();
  await sent;
  drawOutbox();
}
