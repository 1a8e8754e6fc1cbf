// Whatever the customer says or presses is kept here until the server is known to have it. An
// entry is { id, content, at }, with `answer` for a button's yes or no, or `withdraws` for the id
// of a request. `failure` is the key of the words that say why it was not sent.
import { post, unlessMissing } from "../shared/api.js";
import { kept, keysOf } from "./session.js";

export class Outbox {
  // `place` is the owner, the domain and the thread.
  constructor(...place) {
    this.key = ["outbox", ...place];
  }

  get entries() {
    return kept().get(...this.key) ?? [];
  }

  // The entries that a run may be answering.
  get underWay() {
    return this.entries.filter((each) => !each.failure && !each.withdraws);
  }

  // An entry keeps its id when it is sent again, so the server stores it once.
  put(entry) {
    const to = entry.answer?.to; // a later press overrules one that was not sent
    this.drop((each) => each.id === entry.id || (to && each.answer?.to === to));
    this.#write([...this.entries, { ...entry, at: Date.now(), failure: null }]);
  }

  fail(id, failure = "not_sent") {
    this.#write(this.entries.map((each) => (each.id === id ? { ...each, failure } : each)));
  }

  drop(isMeant) {
    this.#write(this.entries.filter((each) => !isMeant(each)));
  }

  #write(entries) {
    kept().set(...this.key, entries.length ? entries : null);
  }
}

// The conversations that hold unsent text, whether or not the server knows them.
export function unsent(owner, domain) {
  const texts = ["draft", "outbox"];
  const keys = keysOf(kept(), owner).filter((key) => texts.includes(key[0]));
  const threads = new Set(keys.filter((key) => key.at(-2) === domain).map((key) => key.at(-1)));
  return [...threads].map((thread) => {
    const outbox = new Outbox(owner, domain, thread);
    const draft = kept().get("draft", "chat", owner, domain, thread);
    const mark = outbox.entries.some((each) => each.failure) ? "not_sent" : draft && "draft";
    return { thread, outbox, mark, preview: outbox.entries[0]?.content ?? draft };
  });
}

// A withdrawal races with staff. So it waits for no run, and is tried again unasked.
export async function sendWithdrawals(owner, domain) {
  for (const { outbox } of unsent(owner, domain)) {
    for (const { id, withdraws } of outbox.entries.filter((each) => each.withdraws)) {
      try {
        await post("api/withdraw", { action: withdraws }).catch(unlessMissing);
        outbox.drop((each) => each.id === id);
      } catch {
        outbox.fail(id);
      }
    }
  }
}
