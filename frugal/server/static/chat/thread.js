// One conversation, without its looks. The server's transcript is the truth: a stream is only a
// preview, and after any failure the page asks what arrived before it says anything.
import { get, post, request, unlessMissing } from "../shared/api.js";
import { wanted } from "../shared/words.js";
import { Outbox } from "./outbox.js";

const LONGEST_RUN_MS = 300_000;
const LONGEST_SEND_MS = 5000; // for another tab's message to reach the server
const FAILURES = { 413: "too_long", 429: "too_many" };

export class Thread {
  messages = [];
  facts = { next: 0, waiting: [], ratings: {} }; // the rest of /api/messages
  busySince = null; // while an answer is being made
  preview = null; // { id, text } of the reply so far
  sent = null; // the entry of this page's last run
  isKnown = false; // whether the server has been heard from since the last run
  isErased = false;
  #stream = null;

  // `place` is the owner and the domain.
  constructor(place, id, changed) {
    Object.assign(this, { place, id, changed, outbox: new Outbox(...place, id) });
  }

  get last() {
    return this.messages.at(-1);
  }

  get isBlank() {
    return !this.last && !this.outbox.entries.length;
  }

  get isInDoubt() {
    return this.busySince || !this.isKnown || this.outbox.underWay.length > 0;
  }

  // The entry that asks the last message again, if it got no answer or only an apology.
  get unanswered() {
    const isOpen = (this.last?.role === "user" || this.last?.failed) && !this.facts.handed_off;
    const asked = isOpen && this.messages.findLast((each) => each.role === "user");
    return asked && (asked.id === this.sent?.id ? this.sent : { id: asked.id, content: asked.text });
  }

  async sync() {
    await this.#read();
    if (this.#stream) return;
    // A run outlasts its stream, as after a reload or a cut connection.
    const isOpen = this.unanswered && (this.isInDoubt || this.last.role === "user");
    const runs = isOpen || this.outbox.underWay.length ? await this.#activeRuns() : null;
    if (runs?.length === 0) await this.#read(); // one may have ended since the first reading
    if (this.#stream) return;
    for (const { id, at } of runs?.length === 0 ? this.outbox.underWay : []) {
      if (id === this.sent?.id || Date.now() - at > LONGEST_SEND_MS) this.outbox.fail(id);
    }
    const isBusy = runs?.length || this.outbox.underWay.length;
    this.busySince = isBusy ? (this.busySince ?? Date.now()) : null;
    this.isKnown = true;
    this.preview = null;
  }

  queue(entry) {
    this.outbox.put(entry);
    if (!entry.withdraws) this.busySince = Date.now();
    this.hasSent = true;
    this.changed();
  }

  refuse({ id }, status) {
    this.outbox.fail(id, FAILURES[status]);
    this.busySince = null;
    this.changed();
  }

  // Throws if the server refuses the entry. However else the stream ends, `sync` tells the rest.
  async run(entry) {
    const { id, content, answer } = entry;
    const additional_kwargs = { language: wanted, answer };
    const body = {
      assistant_id: this.place[1],
      input: { messages: [{ id, role: "user", content, additional_kwargs }] },
      stream_mode: ["messages-tuple"],
      if_not_exists: "create",
    };
    Object.assign(this, { sent: entry, isKnown: false });
    this.#stream = new AbortController();
    const signal = AbortSignal.any([this.#stream.signal, AbortSignal.timeout(LONGEST_RUN_MS)]);
    try {
      const response = await request(`threads/${this.id}/runs/stream`, body, signal);
      for await (const [name, data] of events(response)) {
        if (name === "messages") this.#add(data[0]);
      }
    } catch (error) {
      // A proxy's 5xx says nothing of what the server did.
      if (error.status >= 400 && error.status < 500) throw error;
    } finally {
      this.#stream = null;
    }
  }

  async stop() {
    for (const { run_id } of await this.#activeRuns()) {
      await request(`threads/${this.id}/runs/${run_id}/cancel?wait=1`, {}).catch(() => {});
    }
    this.#stream?.abort();
  }

  async rate(message, up) {
    await post("api/rate", { thread: this.id, message, up });
    this.facts.ratings[message] = up;
  }

  // A null `email` declines to give one.
  async leaveEmail(email, refused) {
    try {
      await post("api/contact", { thread: this.id, email });
      this.facts.asks_email = false;
      this.email = email;
    } catch (error) {
      if (error.status !== 409) throw error;
      refused();
    }
  }

  async #read() {
    const asked = { thread: this.id, start: this.facts.next };
    const found = await get("api/messages", asked).catch(unlessMissing);
    this.isErased = found ? found.next < asked.start : asked.start > 0;
    if (!found) return;
    const { messages, ...facts } = found;
    this.messages.push(...messages);
    this.facts = facts;
    this.outbox.drop(({ id }) => this.messages.some((each) => each.id === id));
  }

  async #activeRuns() {
    const runs = await get(`threads/${this.id}/runs`).catch(unlessMissing);
    return (runs ?? []).filter(({ status }) => status === "pending" || status === "running");
  }

  #add({ id, content }) {
    // A new id means that a reply was cut, and is being written afresh.
    this.preview = { id, text: (id === this.preview?.id ? this.preview.text : "") + content };
    this.changed();
  }
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [rest, name] = ["", ""];
  for (let piece; !(piece = await reader.read()).done;) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      if (line.startsWith("event:")) name = line.slice(6).trim();
      if (line.startsWith("data:")) yield [name, JSON.parse(line.slice(5))];
    }
  }
}
