// Replies that are not known to have arrived, from all threads. Each keeps its id, so one that is
// sent again is delivered once.
import { post } from "../shared/api.js";
import { $, redraw, uuid } from "../shared/dom.js";
import { browser } from "../shared/store.js";
import { say } from "../shared/words.js";
import { linkTo } from "./address.js";

let key = [];
const sending = new Set(); // of threads
const all = () => browser.get(...key) ?? [];
const save = (replies) => browser.set(...key, replies.length ? replies : null);

export const outbox = {
  belongTo: ({ shop, name }) => (key = ["outbox", "desk", shop, name]),
  of: (thread) => all().filter((each) => each.thread === thread),
  hasFailed: (thread) => !sending.has(thread) && outbox.of(thread).length > 0,
  add: (thread, text) => save([...all(), { thread, text, id: uuid() }]),
  remove: (isDone) => save(all().filter((each) => !isDone(each))),

  async send(thread) {
    if (sending.has(thread)) return;
    sending.add(thread);
    try {
      for (let reply; (reply = outbox.of(thread)[0]); ) {
        await post("api/staff/reply", reply);
        outbox.remove(({ id }) => id === reply.id);
      }
    } finally {
      sending.delete(thread);
    }
  },
};

// The thread's row may be in another folder, so every view has a link to it.
export function warnOfUnsent(open) {
  const { thread } = all().find((e) => e.thread !== open && outbox.hasFailed(e.thread)) ?? {};
  const link = () => linkTo({ thread, view: null, pane: null }, false, say("reply_not_sent"));
  redraw($("#unsent"), [thread, location.search], () => thread && link());
}
