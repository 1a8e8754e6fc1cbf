import { get } from "../shared/api.js";
import { $, el, redraw } from "../shared/dom.js";
import { count, day, dollars, percent, reason, say } from "../shared/words.js";
import { linkTo } from "./address.js";
import { figure, section } from "./parts.js";

const FRESH_MS = 60_000; // the report reads a month of the ledger
let readAt = 0;
addEventListener("popstate", () => (readAt = 0));

// On every view, so that nobody has to open Spend to learn of it.
export async function warnOfRefusals(budgets) {
  budgets ??= await get("api/staff/budgets");
  const full = budgets.filter((each) => each.refusing);
  const most = (name) => count(Math.max(...full.map((each) => each[name])));
  const text =
    full.length > 0 &&
    say("refusing", { customers: most("customers_refused"), messages: most("refused") });
  redraw($("#refusing"), [text], () => text);
}

export async function updateSpend() {
  if (Date.now() - readAt < FRESH_MS) return;
  const found = await get("api/staff/spend");
  readAt = Date.now();
  const { rows, days, budgets } = found;
  const by = (name) => rows.filter((row) => row.by === name);
  const [[total], [full], [alone]] = [by("total"), by("estimate"), by("ended")];
  const onDay = (name) => by("day").find((row) => row.name === name) ?? { name, usd: 0 };
  warnOfRefusals(budgets);
  redraw($("#spend"), found, () => [
    el(
      "div.figures",
      figure(
        say("total", { first: day(days[0]), last: day(days.at(-1)) }),
        amount(total),
        total.unpriced_calls > 0 && say("unpriced", { count: count(total.unpriced_calls) }),
      ),
      figure(say("full_history"), amount(full)),
      figure(say("model_calls"), count(total.calls)),
      alone.share !== null && figure(say("without_a_person"), percent(alone.share)),
    ),
    section(say("could_not_answer"), el("div.figures", by("unanswered").map(unanswered))),
    section(
      say("budgets"),
      budgets.filter((each) => each.unit === "usd" || each.limit !== null).map((each) => gauge(each, by("day"), days.at(-1))),
      // The limits on one turn or thread have no gauge.
      Object.entries(found.refused_today)
        .filter(([setting]) => /^(turn|thread)_/.test(setting))
        .map(([setting, { customers, turns }]) =>
          el(
            "p.warn",
            `${say(`limit_of_${setting.split("_")[0]}`)} (${say("day")}): `,
            say("refusing", { customers, messages: turns }),
          ),
        ),
    ),
    section(say("control_group"), by("arm").length > 0 && arms(by("arm"))),
    section(say("by_model"), chart(by("model"))),
    section(say("by_saved"), chart(by("saved"))),
    section(say("by_saved_by_cheaper_model"), chart(by("saved_by_cheaper_model"))),
    section(say("by_day"), chart(days.toReversed().map(onDay))),
  ]);
}

function unanswered({ name, conversations }) {
  const folder = { view: null, folder: name, search: null, after: null, thread: null };
  return figure(linkTo(folder, false, say(`folder_${name}`)), count(conversations));
}

function amount({ usd, known_usd }) {
  if (usd !== null || !known_usd) return dollars(usd);
  return `${say("at_least", { amount: dollars(known_usd) })} (${say("price_unknown")})`;
}

function bar(label, value, most, text, isWarning) {
  const filled = el("i");
  filled.style.width = `${most > 0 ? Math.min(100, (100 * Math.max(0, value)) / most) : 0}%`;
  return el(
    isWarning ? "div.bar.warn" : "div.bar",
    el("span", label),
    el("div", filled),
    el("span", text),
  );
}

function chart(rows) {
  const size = (row) => row.usd ?? row.known_usd ?? 0;
  const most = Math.max(...rows.map(size));
  return rows.map((row) => bar(reason(row.name), size(row), most, amount(row)));
}

function gauge({ period, unit, used, limit, refusing }, byDay, today) {
  const shown = unit === "usd" ? dollars : (value) => say("tokens", { count: count(value) });
  const within = period === "day" ? today : today.slice(0, 7);
  const isUnpriced = unit === "usd" && byDay.some((e) => e.name.startsWith(within) && e.usd === null);
  const spent = isUnpriced ? amount({ usd: null, known_usd: used }) : shown(used);
  const text = `${spent} / ${limit === null ? say("no_limit") : shown(limit)}`;
  return bar(say(period), used, limit, text, refusing);
}

// The conversations with savings on, beside the control group's, with 95% intervals.
function arms(rows) {
  const cell = (row, name, shown) => {
    const [value, low, high] = ["", "_low", "_high"].map((end) => row[name + end]);
    const interval = low === null ? say("too_few") : `${shown(low)} – ${shown(high)}`;
    return el("td", value === null ? "–" : shown(value), el("small", interval));
  };
  const line = (label, cells) => el("tr", el("th", { scope: "row" }, say(label)), rows.map(cells));
  return el(
    "table",
    el(
      "tr",
      el("td"),
      rows.map(({ name }) => el("th", { scope: "col" }, say(`arm_${name}`))),
    ),
    line("all_conversations", (row) => el("td", count(row.conversations))),
    line("folder_refused", (row) => el("td", count(row.unserved))),
    line("cost_each", (row) => cell(row, "usd", dollars)),
    line("hand_offs", (row) => cell(row, "handed_off", percent)),
    line("rated_up", (row) => cell(row, "rated_up", percent)),
  );
}
