import { RequestError, get, keepToken, poll, post, session } from "../shared/api.js";
import { composer } from "../shared/composer.js";
import { $, el, redraw, uuid } from "../shared/dom.js";
import { browser, tab } from "../shared/store.js";
import { languagePicker, say } from "../shared/words.js";
import { connect, host, isFramed, leave, tellHost } from "./host.js";
import { drawList, readList, showList } from "./list.js";
import { loadLook } from "./look.js";
import { sendWithdrawals, unsent } from "./outbox.js";
import * as people from "./session.js";
import { Thread } from "./thread.js";
import { clear, draw, scroll, signInLink } from "./view.js";

const { kept, site } = people;
const NOBODY = { visitor: true }; // until a visitor's first message

let account; // the token of a customer who is signed in, or null
let me, look, thread; // `me` is unset until the server has said who the session is
let problem = null; // the key of the words that say why the page cannot work

const box = composer("chat", $("#compose"), write, kept);
const pause = () => (thread?.busySince || problem ? 1500 : host.isOpen ? 4000 : 15_000);
const refresh = poll(() => guarded(me ? update : start), pause);

async function guarded(work) {
  if (session.hasEnded) return show();
  try {
    await work();
    problem = null;
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    if (session.hasEnded) askToSignIn();
    else if (error.status !== 401) problem = "offline"; // that was of a token since replaced
  }
  show();
}

function askToSignIn() {
  problem = account ? "expired" : "sign_in";
  if (account) return tellHost({ expired: true });
  people.endVisit(); // their next message starts another
  followSession();
}

// Runs whenever this tab or another may have changed the session.
function followSession() {
  const token = account ?? people.visitorToken();
  if (token === session.token) return show();
  const isFirstVisit = !account && !session.token;
  if (!isFirstVisit && !people.isSame(people.nameIn(token), people.nameIn(session.token))) close();
  if (account) people.forgetOthers(account);
  Object.assign(session, { token, hasEnded: false });
  me = problem = null;
  return refresh();
}

async function identify() {
  // With no token, only `frugal serve` answers, as its sample customer. A shop's page never asks it.
  if (!session.token && site.shop) return NOBODY;
  try {
    return await get("api/me");
  } catch (error) {
    if (error.status !== 401 || session.token) throw error;
    session.hasEnded = false;
    return NOBODY;
  }
}

async function start() {
  const asked = session.token;
  const found = await identify().catch(async (error) => {
    look ??= await loadLook(site.shop, site.graph); // so that the page can say what is wrong
    throw error;
  });
  look = await loadLook(found.shop ?? site.shop, site.graph ?? found.domain);
  if (asked !== session.token) return;
  if (found === NOBODY && !look.visitors) {
    session.hasEnded = true;
    throw new RequestError(401);
  }
  if (found.role === "staff" && !isFramed) {
    if (account) keepToken("desk", account);
    if (!found.customer) {
      keepToken("chat", null);
      return location.replace("desk");
    }
  }
  if (account && found.customer && !found.visitor) await people.bringVisitorIn(found);
  const list = await readList(found !== NOBODY && look.domain);
  if (asked !== session.token) return;
  if (found.visitor && kept() === browser && list.signedIn.length && !spokeIn(list.signedIn)) {
    people.forgetVisitor();
    return void followSession();
  }
  me = found;
  $("#desk").hidden = me.role !== "staff" || isFramed;
  $("#stand-in").hidden = !me.stand_in;
  if (!thread || (thread.isBlank && !box.field.value)) {
    const place = [people.ownerOf(me), look.domain];
    const last = kept().get("thread", ...place);
    const exists = [...list.threads, ...unsent(...place)].some((each) => each.thread === last);
    open(exists ? last : uuid());
  }
  await update(list);
}

const spokeIn = (threads) => threads.includes(tab.get("spoke in"));

// One request tells whether anything has changed, in this conversation or another.
async function update(list) {
  const current = thread;
  await sendWithdrawals(...current.place);
  if (current !== thread) return;
  list ??= await readList(me !== NOBODY && look.domain);
  if (current !== thread) return;
  if (me?.visitor && spokeIn(list.signedIn) && kept() === browser) people.confineToTab();
  const row = list.threads.find((each) => each.thread === current.id);
  const hasNews = current.isInDoubt || (row?.length ?? 0) !== current.facts.next;
  if (me !== NOBODY && hasNews) await current.sync();
  // With no session there is no run, so what is under way was cut off by a reload.
  if (me === NOBODY && !current.busySince) {
    for (const each of current.outbox.underWay) current.refuse(each);
  }
  if (current !== thread) return;
  if (current.isErased) startAfresh();
  if (row?.unread && host.isOpen && !document.hidden && !$("#chat").hidden) {
    await post("api/read", { thread: current.id, to: current.facts.next });
    row.unread = false;
  }
}

function open(id) {
  thread = new Thread([people.ownerOf(me), look.domain], id, show);
  box.open(...thread.place, id);
  show();
}

// Nothing of one person's may stay on the screen for the next.
function close() {
  thread = null;
  box.close();
  clear();
  drawList(null);
  showList(false);
}

// The server has erased this thread, or it is not this session's. Unsent text goes to a new one.
function startAfresh() {
  const [old, id, draft] = [thread, uuid(), box.field.value];
  kept().set("outbox", ...old.place, id, kept().take(...old.outbox.key));
  box.write("");
  open(id);
  box.write(draft);
  comeBackHere();
}

const comeBackHere = () => thread && kept().set("thread", ...thread.place, thread.id);

function goTo(id) {
  if (!me) return;
  open(id);
  showList(false);
  comeBackHere();
  focusField();
  refresh();
}

// On a touch screen, focus would raise the keyboard over the answer.
const focusField = () => matchMedia("(pointer: coarse)").matches || box.field.focus();

function show() {
  const url = look?.sign_in_url;
  redraw($("#problem"), [problem, url], () => [
    problem && el("span", say(problem)),
    problem && problem !== "offline" && url && signInLink(url),
  ]);
  $("#leave").hidden = kept() !== tab && (isFramed || !account);
  if (!thread) return;
  const signInUrl = me?.visitor && kept() === browser && url;
  draw(thread, { ...look, signInUrl, longest: me?.longest, isOnline: !problem }, act);
  drawList(unsent(...thread.place), goTo, refresh);
}

async function write(content) {
  if (!me && !session.hasEnded) await refresh();
  if (!thread || thread.busySince || box.field.value !== content) return;
  box.write("");
  await send({ content });
}

// Every message, press and retry goes this way.
async function send(said, mayMove = true) {
  const [current, entry] = [thread, { id: uuid(), ...said }];
  if (current.busySince && !entry.withdraws) return;
  current.queue(entry);
  comeBackHere();
  scroll.toEnd();
  focusField();
  if (entry.withdraws) return sendWithdrawals(...current.place).then(show).then(refresh);
  try {
    if (me === NOBODY) await people.becomeVisitor().then(followSession);
    if (current !== thread || !navigator.onLine) throw new RequestError(0);
    if ([...entry.content].length > me?.longest) throw new RequestError(413);
    if (me?.visitor) tab.set("spoke in", current.id);
    await current.run(entry);
  } catch (error) {
    current.refuse(entry, error.status);
    if (error.status === 404 && mayMove && me && current === thread) {
      startAfresh();
      return send(entry, false);
    }
    if (session.hasEnded) askToSignIn();
  }
  await refresh();
}

const act = {
  send,
  // A message goes back into the field. A press has no text, and is only dropped.
  takeBack({ id, content, answer }) {
    if (!answer) box.write([content, box.field.value].filter(Boolean).join("\n"));
    thread.outbox.drop((each) => each.id === id);
    box.field.focus();
    show();
  },
  stop: () => guarded(() => thread.stop()).then(refresh),
  rate: (message, up) => guarded(() => thread.rate(message, up)),
  leaveEmail: (email, refused) => guarded(() => thread.leaveEmail(email, refused)),
};

box.field.placeholder = say("write");
box.field.addEventListener("input", comeBackHere);
if (!isFramed) $("#list footer").append(languagePicker());
$("#leave").onclick = leave;
$("#new").onclick = () => goTo(uuid());
$("#history").onclick = () => (showList($("#list").hidden), show(), refresh());
session.token = undefined; // until the address or the site has said who is there
connect(
  (token) => ((account = token), followSession()),
  () => (focusField(), refresh()),
);
addEventListener("storage", followSession);
