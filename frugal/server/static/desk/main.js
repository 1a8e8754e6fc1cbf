import { RequestError, get, keepToken, poll, session, signOut, watchToken } from "../shared/api.js";
import { $, button, redraw } from "../shared/dom.js";
import { languagePicker, say } from "../shared/words.js";
import { here, linkTo } from "./address.js";
import { select, updateConversation } from "./conversation.js";
import { updateInbox } from "./inbox.js";
import { outbox, warnOfUnsent } from "./outbox.js";
import { updateSpend, warnOfRefusals } from "./spend.js";

const POLL_MS = 4000;

let me = null;
const problems = {}; // the key of the words for each part that is failing

// Apart, so that a slow search never holds up the open conversation.
const parts = Object.entries({
  async conversation() {
    if (!me) await identify();
    if (!here().view) await updateConversation();
  },
  inbox: async () =>
    me && Promise.all([updateInbox(), here().view ? updateSpend() : warnOfRefusals()]),
}).map(([name, work]) =>
  poll(
    () => guarded(name, work, "offline"),
    () => POLL_MS,
  ),
);
const refresh = () => Promise.all(parts.map((part) => part()));
// A hidden tab reads no conversation, but its title still counts what waits.
setInterval(() => document.hidden && me && guarded("inbox", updateInbox, "offline"), POLL_MS);

async function guarded(name, work, words) {
  try {
    if (!session.hasEnded) await work();
    problems[name] = null;
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    problems[name] = session.hasEnded ? null : words;
  }
  const problem = Object.values(problems).find(Boolean);
  redraw($("#problem"), [problem], () => problem && say(problem));
  if (me) warnOfUnsent(!here().view && here().thread);
  $("#wrong-token").hidden = Boolean(me) || !session.token;
  if (session.hasEnded) $("#sign-in").showModal();
}

// Something that the reader asked for. Whatever comes of it, the page then shows what is true.
async function act(work) {
  await guarded("act", work, "unconfirmed");
  await refresh();
}

async function identify() {
  const found = await get("api/me");
  session.hasEnded = found.role !== "staff";
  if (session.hasEnded) throw new RequestError(403);
  me = found;
  outbox.belongTo(me);
  $("#who").textContent = `${me.shop} · ${me.name}`;
  navigate();
}

function navigate() {
  const isSpend = here().view === "spend";
  [$("#work").hidden, $("#spend").hidden] = [isSpend, !isSpend];
  redraw($("#views"), here(), () => [
    linkTo({ view: null }, !isSpend, say("inbox")),
    linkTo({ view: "spend" }, isSpend, say("spend")),
  ]);
  problems.act = null;
  if (me) select(me, act);
  refresh();
}

function signIn(token) {
  Object.assign(session, { token, hasEnded: false });
  me = null;
  $("#sign-in").close();
  refresh();
}

$("#sign-in form").onsubmit = (event) => {
  event.preventDefault();
  // A whole link may be pasted.
  const token = $("#sign-in input")
    .value.trim()
    .replace(/.*token=/, "")
    .replace(/[^\w.-]/g, "-");
  event.target.reset();
  keepToken("desk", token);
  signIn(token);
};
$("#sign-in input").placeholder = say("token");
$("#inbox footer").append(
  languagePicker(),
  button(say("sign_out"), () => signOut("desk")),
);
document.title = say("desk");
addEventListener("popstate", navigate);
watchToken("desk", signIn);
