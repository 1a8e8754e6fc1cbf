import { el } from "../shared/dom.js";
import { say } from "../shared/words.js";

export const section = (title, ...children) =>
  children.flat().some(Boolean) && el("section", el("h2", title), children);

export const customerName = (id) =>
  id?.startsWith("visitor:") ? `${say("visitor")} ${id.slice(8, 14)}` : (id ?? say("visitor"));

export const mailLink = (address) =>
  el("a", { href: `mailto:${encodeURIComponent(address).replace("%40", "@")}` }, address);

export const figure = (label, value, note) =>
  el("div.figure", el("small", label), el("b", value), note && el("small.warn", note));

// Any JSON value, as a list of names and values.
export function record(value) {
  if (value === null || typeof value !== "object") return String(value ?? "");
  if (Array.isArray(value)) return value.map((each) => el("div.entry", record(each)));
  const filled = Object.entries(value).filter(([, each]) => each !== null && each !== "");
  return el(
    "dl",
    filled.map(([name, each]) => [el("dt", name), el("dd", record(each))]),
  );
}
