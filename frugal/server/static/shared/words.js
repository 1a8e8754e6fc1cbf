import { get } from "./api.js";
import { el } from "./dom.js";
import { browser } from "./store.js";

// The reader's own language, which may be one that the pages have no words for. Sites often give
// it as their server's locale, such as "es_ES.UTF-8".
const asked = new URLSearchParams(location.search).get("lang")?.replaceAll("_", "-");
export const wanted =
  browser.get("language") ?? asked?.match(/^[a-z]{2,3}\b(-\w+)*/i)?.[0] ?? navigator.language;

async function load() {
  for (;;) {
    try {
      return await get("api/words", { language: wanted });
    } catch {
      await new Promise((resume) => setTimeout(resume, 2000));
    }
  }
}
const { language, languages, words } = await load();

// Numbers and dates follow the region too, if the browser names one for this language.
const locale = navigator.language.startsWith(language) ? navigator.language : language;

export const say = (key, values = {}) =>
  (words[key] ?? key).replace(/\{(\w+)\}/g, (_, name) => values[name]);

// Code records its reasons in English. `[page.reasons]` translates them, with {name} for any part.
const reasons = Object.entries(words.reasons ?? {}).map(([english, translated]) => {
  const escaped = english.replace(/[.*+?^$()|[\]\\]/g, "\\$&");
  return [new RegExp(`^${escaped.replace(/\{(\w+)\}/g, "(?<$1>.+)")}$`), translated];
});

export function reason(english) {
  for (const [pattern, translated] of reasons) {
    const found = english?.match(pattern);
    if (found) return translated.replace(/\{(\w+)\}/g, (_, name) => reason(found.groups[name]));
  }
  return english;
}

export const count = (value) => value.toLocaleString(locale);

export const percent = (share) => share.toLocaleString(locale, { style: "percent" });

export function dollars(value) {
  if (value === null) return say("price_unknown");
  const digits = value && Math.abs(value) < 1 ? { maximumSignificantDigits: 3 } : {};
  return value.toLocaleString(locale, { style: "currency", currency: "USD", ...digits });
}

export function when(seconds) {
  const date = new Date(seconds * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(locale, {
    timeStyle: "short",
    ...(!isToday && { dateStyle: "short" }),
  });
}

export const day = (iso) =>
  new Date(iso).toLocaleDateString(locale, { month: "short", day: "numeric", timeZone: "UTC" });

export function since(seconds) {
  const minutes = Math.max(0, Date.now() / 1000 - seconds) / 60;
  const [unit, size] =
    minutes < 120 ? ["minute", 1] : minutes < 2880 ? ["hour", 60] : ["day", 1440];
  return Math.floor(minutes / size).toLocaleString(locale, { style: "unit", unit });
}

export function languagePicker() {
  const options = Object.entries(languages).map(([value, name]) =>
    el("option", { value, lang: value, selected: value === language }, name),
  );
  const onchange = ({ target }) => {
    browser.set("language", target.value);
    location.reload();
  };
  return el("select", { ariaLabel: say("language"), onchange }, options);
}

document.documentElement.lang = language;
for (const node of document.querySelectorAll("[data-say]")) node.append(say(node.dataset.say));
for (const node of document.querySelectorAll("[data-label]")) {
  node.ariaLabel = say(node.dataset.label);
  if (node.matches(".icon")) node.title = node.ariaLabel;
}
