// Draws a Thread: its messages, what is under way, and the buttons that apply now.
import { $, button, el, fill, redraw } from "../shared/dom.js";
import { bubble } from "../shared/message.js";
import { scroller } from "../shared/scroller.js";
import { count, say } from "../shared/words.js";
import { tellHost } from "./host.js";

const SLOW_MS = 3000;

export const scroll = scroller($("#scroll"), $("#jump"));
let drawn = { thread: null, count: 0 };

// `page` is the shop's look, with `signInUrl`, `longest` and `isOnline`. `act` holds what the
// buttons do.
export function draw(thread, page, act) {
  drawLog(thread, act);
  const isStored = (id) => thread.messages.some((each) => each.id === id);
  const entries = thread.outbox.entries.filter(({ id }) => !isStored(id));
  const preview = !isStored(thread.preview?.id) && thread.preview?.text;
  const greeting = thread.isBlank && page.greeting;
  const isBusy = Boolean(thread.busySince);
  redraw($("#live"), [greeting, entries, preview, isBusy], () => [
    greeting && el("h2", greeting),
    entries.map((each) => unsent(each, isBusy, page.longest, act)),
    preview && bubble({ role: "assistant", text: preview }, say("assistant"), true),
  ]);

  const state = stateOf(thread, page.isOnline);
  redraw($("#status"), [thread.id, state], () => status(state, thread, act));
  const { asks_email, handed_off } = thread.facts;
  const email = handed_off && thread.email;
  redraw($("#contact"), [thread.id, asks_email, email], () =>
    asks_email ? emailForm(act) : email && el("small", say("email_kept", { email })),
  );
  const choices = isBusy ? [] : choicesOf(thread, page.suggestions);
  // Any reply may say "please sign in", in the model's own words, so the link is always at hand.
  const url = !isBusy && thread.last && page.signInUrl;
  redraw($("#choices"), [choices, url], () => [
    choices.map((each) => button(each.content, () => act.send(each))),
    url && signInLink(url),
  ]);
  $("#send").disabled = isBusy;
}

export function clear() {
  drawn = { thread: null, count: 0 };
  fill($("#log"));
  for (const part of ["#live", "#status", "#contact", "#choices"]) redraw($(part), null, () => []);
  $("#send").disabled = false;
}

// The panel closes, as on a phone it would cover the site's form.
export const signInLink = (href) =>
  el("a", { href, target: "_top", onclick: () => tellHost({ close: true }) }, say("sign_in_link"));

function drawLog(thread, act) {
  if (drawn.thread !== thread) {
    fill($("#log"));
    drawn = { thread, count: 0 };
    scroll.toEnd();
  }
  const fresh = thread.messages.slice(drawn.count);
  // A screen reader is to read out what arrives, but not a whole conversation as it is opened.
  $("#log").ariaLive = drawn.count || thread.hasSent ? "polite" : "off";
  drawn.count = thread.messages.length;
  for (const message of fresh) {
    const author = message.role === "user" ? "you" : message.staff ? "staff" : "assistant";
    const node = $("#log").appendChild(bubble(message, say(author), author !== "staff"));
    const isAnswer = author !== "you" && !(message.notice || message.confirm || message.failed);
    if (isAnswer) node.append(thumbs(thread, message.id, act));
    if (message.status === "waiting") node.append(withdrawal(message.notice, act));
  }
  for (const each of $("#log").querySelectorAll(".withdraw")) {
    const isPressed = thread.outbox.entries.some(({ withdraws }) => withdraws === each.value);
    each.hidden = isPressed || !thread.facts.waiting.includes(each.value);
  }
  if (fresh.length) scroll.announce();
}

function withdrawal(id, act) {
  const withdraw = () => act.send({ content: say("withdraw"), withdraws: id });
  return button(say("withdraw"), withdraw, ".withdraw", { value: id });
}

// An entry of the outbox. One that failed stays marked until it is sent again or taken back.
function unsent(entry, isBusy, longest, act) {
  const { content, answer, withdraws, failure } = entry;
  const node = bubble({ role: "user", text: content }, say("you"), true);
  if (!failure && withdraws) node.append(el("small", say("sending")));
  if (!failure) return node;
  const why = say(failure, { limit: count(longest ?? 0) });
  const disabled = isBusy && !withdraws;
  const mark = el(
    "div.unsent",
    el("span.warn", { role: "alert" }, why),
    failure !== "too_long" && button(say("retry"), () => act.send(entry), "", { disabled }),
    !withdraws && button(say(answer ? "discard" : "edit"), () => act.takeBack(entry)),
  );
  node.append(mark);
  return node;
}

function emailForm(act) {
  const field = el("input", { type: "email", required: true, autocomplete: "email" });
  field.oninput = () => field.setCustomValidity("");
  const refused = () => (field.setCustomValidity(say("bad_email")), field.reportValidity());
  const onsubmit = (event) => (event.preventDefault(), act.leaveEmail(field.value, refused));
  return el(
    "form",
    { onsubmit },
    el("label", say("ask_email"), field),
    el("button.main", say("save_email")),
    button(say("no_email"), () => act.leaveEmail(null)),
  );
}

function thumbs(thread, id, act) {
  const show = () => pair.forEach((each, at) => (each.ariaPressed = rating() === (at === 0)));
  const rating = () => thread.facts.ratings[id];
  const pair = [true, false].map((up) => {
    const [style, ariaLabel] = up ? [".up", say("rate_up")] : [".down", say("rate_down")];
    const rate = () => act.rate(id, rating() === up ? null : up).then(show);
    return button("", rate, `.icon${style}`, { ariaLabel, title: ariaLabel });
  });
  show();
  return el("div.thumbs", pair);
}

// The key of the words that describe where the conversation stands.
function stateOf(thread, isOnline) {
  const { busySince, facts, outbox } = thread;
  if (!isOnline) return outbox.underWay.length ? "checking" : null;
  if (busySince && Date.now() - busySince < SLOW_MS) return "working";
  // Stopping would not take back a yes, so it is not offered then.
  const isYes = facts.prompt && outbox.underWay.some(({ answer }) => answer?.yes);
  if (busySince) return facts.acting || isYes ? "acting" : "slow";
  if (!thread.isKnown) return null;
  if (thread.unanswered) return thread.last.failed ? "apologised" : "no_answer";
  return facts.handed_off ? "handed_off" : null;
}

function status(state, thread, act) {
  const retry = button(say("retry"), () => act.send(thread.unanswered));
  if (state === "apologised") return retry;
  if (state === "no_answer") return [el("span.warn", say(state)), retry];
  if (state === "working") return el("span.dots", { ariaLabel: say(state), role: "img" });
  return [state && el("span", say(state)), state === "slow" && button(say("stop"), act.stop)];
}

// Each choice is the entry that its button sends.
function choicesOf({ facts, isBlank, last, outbox }, suggestions) {
  const press = (words, to, yes) => ({ content: say(words), answer: { to, yes } });
  if (isBlank) return suggestions.map((content) => ({ content }));
  if (facts.prompt) return [press("yes", facts.prompt, true), press("no", facts.prompt, false)];
  if (facts.may_come_back) return [press("back_to_assistant", "hand_off", false)];
  const isRefused = last?.failed || outbox.entries.some(({ failure }) => failure === "too_many");
  return isRefused && !facts.handed_off ? [press("ask_person", "hand_off", true)] : [];
}
