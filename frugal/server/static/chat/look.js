import { get } from "../shared/api.js";
import { $ } from "../shared/dom.js";
import { say, wanted } from "../shared/words.js";
import { tellHost } from "./host.js";

// Applies the shop's title, logo and colour, here and on the launcher.
export async function loadLook(shop, graph) {
  const look = await get("api/page", { shop, graph, language: wanted });
  const { title, logo, colour } = look;
  document.title = $("h1").textContent = title;
  Object.assign($("#logo"), logo ? { src: logo, hidden: false } : { hidden: true });
  const ink = isLight(colour) ? "#000" : "#fff";
  document.documentElement.style.setProperty("--accent", colour);
  document.documentElement.style.setProperty("--on-accent", ink);
  tellHost({ look: { title, colour, ink, unread: say("unread") } });
  return look;
}

// Whether black has more contrast on it than white, by WCAG's relative luminance.
function isLight(colour) {
  const digits = colour.length === 4 ? colour.replace(/\w/g, "$&$&") : colour;
  const [r, g, b] = digits.match(/\w\w/g).map((each) => (parseInt(each, 16) / 255) ** 2.2);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b > 0.179;
}
