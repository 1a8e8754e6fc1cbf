// The open conversation's approvals and hand-off. These are the only buttons that decide anything,
// and a card stays after its decision, with what really came of it.
import { post } from "../shared/api.js";
import { $, button, el, redraw } from "../shared/dom.js";
import { reason, say, when } from "../shared/words.js";
import { outbox } from "./outbox.js";
import { mailLink, record } from "./parts.js";

// After the cards change, a click this soon was aimed at what stood there before.
const SETTLE_MS = 600;
const LONGEST_MS = 150_000; // a tool, or the agent after a hand-back, may be slow
let settling;

export function drawDecisions(open) {
  const { actions, ticket, length } = open.standing;
  const notes = (open.notes ??= {});
  const box = $("#decisions");
  const unsent = [outbox.of(open.thread).length, outbox.hasFailed(open.thread)];
  const cards = [open.thread, actions, ticket, notes, unsent];
  const children = () => [
    actions.map((each) => approval(open, each)),
    ticket ? handOff(open, ticket) : notes.ticket && el("div.card", el("b", notes.ticket)),
  ];
  if (!redraw(box, [...cards, length], children)) return;
  box.querySelectorAll("button").forEach((each) => (each.ariaDisabled = true));
  clearTimeout(settling);
  const enable = () =>
    box.querySelectorAll("button").forEach((each) => (each.ariaDisabled = false));
  if (!open.isDeciding) settling = setTimeout(enable, SETTLE_MS);
}

function decider(open, label, work, style) {
  const decide = async (pressed) => {
    if (pressed.ariaDisabled === "true" || open.isDeciding) return;
    open.isDeciding = pressed.ariaDisabled = true;
    await open.act(() =>
      work(AbortSignal.timeout(LONGEST_MS)).finally(() => {
        open.isDeciding = false;
        open.notes.tries = (open.notes.tries ?? 0) + 1; // so the cards are drawn afresh
      }),
    );
  };
  return button(say(label), decide, style);
}

function approval(open, action) {
  const { id, text, status, reasons, created, heard_at, decided_by, detail } = action;
  const decide = (choice) => async (signal) => {
    const decision = { action: id, seen: status, ...choice };
    const { applied } = await post("api/staff/decide", decision, signal);
    if (!applied && (isUndecided || !choice.approve)) open.notes[id] = say("decided_before");
  };
  const isUndecided = status === "confirmed" || status === "waiting";
  const isUnknown = status === "unknown";
  const saidSince = [...$("#log").querySelectorAll(".user")]
    .filter((node) => isUndecided && node.dataset.position >= heard_at)
    .map((node) => el("blockquote", node.text));
  const why = (each) => el("div", say(`why_${each.code}`, { ...each, text: reason(each.text) }));
  return el(
    `div.card.${status}`,
    el("small", say("approval"), " · ", when(created)),
    el("div", el("small", say("customer_confirmed")), el("b", text)),
    el("div.call", el("small", say("the_call")), el("code", action.tool), record(action.arguments)),
    !isUndecided && outcome(status, decided_by, !isUnknown && detail),
    (isUndecided || isUnknown) && reasons?.map(why),
    saidSince.length > 0 && el("div", el("small.warn", say("said_since")), saidSince),
    open.notes[id] && el("div.warn", open.notes[id]),
    el(
      "div.buttons",
      isUndecided && [
        decider(open, "approve", decide({ approve: true }), ".main"),
        decider(open, "reject", decide({ approve: false })),
      ],
      ["approved", "running"].includes(status) && decider(open, "finish", decide({ approve: true })),
      isUnknown && [
        decider(open, "run_again", decide({ approve: true, retry: true })),
        decider(open, "close_unrun", decide({ approve: false })),
      ],
    ),
  );
}

export function outcome(status, name, detail) {
  const isTrouble = ["failed", "approved", "running", "unknown"].includes(status);
  const by =
    name &&
    status !== "withdrawn" &&
    say(status === "rejected" ? "rejected_by" : "approved_by", { name });
  const words = [status !== "rejected" || !by ? say(`status_${status}`) : null, by];
  return el(
    isTrouble ? "div.outcome.warn" : "div.outcome",
    words.filter(Boolean).join(" · "),
    detail && (isTrouble || typeof detail === "object") && el("div", record(detail)),
  );
}

function handOff(open, { id, reason: why, opened, summary, facts, email }) {
  async function handBack(signal) {
    try {
      await post("api/staff/close", { thread: open.thread, ticket: id }, signal);
      open.notes.ticket = say("handed_back");
    } catch (error) {
      if (error.status !== 409) throw error;
      open.notes.ticket = say("handed_back_before");
    }
  }
  return el(
    "div.card.waiting",
    el("small", say("hand_off"), " · ", when(opened)),
    el("b", reason(why)),
    summary && el("div", summary),
    email === "" && el("small", say("gave_no_email")),
    email && mailLink(email),
    facts && el("details", el("summary", say("facts")), facts),
    // The assistant would answer a question that staff believe they have answered.
    outbox.of(open.thread).length > 0
      ? el("div.warn", outbox.hasFailed(open.thread) && say("reply_not_sent"))
      : el("div.buttons", decider(open, "hand_back", handBack)),
  );
}
