// Beside a conversation: the customer, the records as they are now, and earlier decisions.
import { get } from "../shared/api.js";
import { $, el, redraw } from "../shared/dom.js";
import { say, when } from "../shared/words.js";
import { linkTo } from "./address.js";
import { outcome } from "./decisions.js";
import { customerName, mailLink, record, section } from "./parts.js";

const FRESH_MS = 30_000; // reading a record calls the shop's own systems, so not on every poll

export async function updateBackground(open, isStillOpen) {
  const { thread, standing } = open;
  const key = `${standing.length} ${Math.floor(Date.now() / FRESH_MS)}`;
  if (open.backgroundKey === key) return;
  open.backgroundKey = key;
  const found = await get("api/staff/background", { thread }).catch(() => null);
  if (!isStillOpen() || open.backgroundKey !== key) return;
  if (!found) open.backgroundKey = null;

  const { customer, domain, actions, email, ticket } = standing;
  const theirs = {
    folder: "all",
    search: `from:${customer}`,
    after: null,
    thread: null,
    pane: null,
  };
  const now = (each) =>
    el(
      "div.card",
      el("small", each.source),
      each.error ? el("span.warn", each.error) : record(each.record),
    );
  const earlier = (each) =>
    el(
      "div.card",
      el("small", linkTo({ thread: each.thread }, false, when(each.created))),
      each.text,
      outcome(each.status, each.decided_by, each.detail),
    );
  const others = found?.decisions.filter(({ id }) => !actions.some((each) => each.id === id));
  redraw($("#background"), [thread, found, email, Boolean(ticket)], () => [
    section(
      say("customer"),
      el("div", customerName(customer), " · ", domain),
      email && !ticket?.email && el("div", mailLink(email)),
      customer && linkTo(theirs, false, say("their_conversations")),
    ),
    section(say("record_now"), found ? found.records.map(now) : el("span.warn", say("failed"))),
    section(say("earlier_decisions"), others?.map(earlier)),
  ]);
}
