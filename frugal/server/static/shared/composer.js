import { browser } from "./store.js";

// The field for a message. Its text is a draft of one thread, saved as it is typed.
// `kept()` gives the store for it.
export function composer(page, form, send, kept = () => browser) {
  const field = form.querySelector("textarea");
  let key = []; // empty until a thread is open, as while nobody is signed in
  const saved = () => kept().get("draft", page, ...key) ?? "";
  const save = () => kept().set("draft", page, ...key, field.value);
  const discard = () => kept().set("draft", page, ...key, null);
  field.oninput = save;
  // Another tab may have written or sent this draft.
  addEventListener("storage", () => field.value !== saved() && (field.value = saved()));
  field.onkeydown = (event) => {
    // While Chinese or Japanese is typed, Enter picks a word. Safari says so only by the key code.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229)
      return;
    event.preventDefault();
    form.requestSubmit();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (field.value.trim()) send(field.value);
  };
  return {
    field,
    // What was typed before any thread was open goes to the first that is.
    open(...place) {
      const typed = key.length ? "" : field.value || saved();
      if (!key.length) discard();
      key = place;
      field.value = [saved(), typed].filter(Boolean).join("\n");
      save();
    },
    // The draft stays with its thread.
    close() {
      if (key.length) [key, field.value] = [[], ""];
    },
    write(text) {
      field.value = text;
      save();
    },
  };
}
