// Who is chatting. All tabs share one session, and what is kept for it names its owner:
// [shop, customer], or [shop] for a visitor.
import { post, query } from "../shared/api.js";
import { browser, tab } from "../shared/store.js";

const address = new URLSearchParams(location.search);
export const site = { shop: address.get("shop"), graph: address.get("graph") };
const VISITOR = ["visitor", site.shop, site.graph];

// Where the session is kept. See `confineToTab`.
export const kept = () => (tab.get(...VISITOR) ? tab : browser);
export const visitorToken = () => kept().get(...VISITOR);
export const ownerOf = (me) => (me.visitor ? [site.shop] : [me.shop, me.customer]);
export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

// The [shop, customer] that a token claims, even one that the server would refuse.
export function nameIn(token) {
  try {
    const bytes = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    const text = new TextDecoder().decode(Uint8Array.from(bytes, (each) => each.charCodeAt(0)));
    const { shop, customer } = JSON.parse(text);
    return [shop, customer];
  } catch {
    return [];
  }
}

export async function becomeVisitor() {
  const { token } = await post(`api/visit?${query(site)}`, {});
  if (!visitorToken()) browser.set(...VISITOR, token); // another tab may have been quicker
}

export function endVisit() {
  const store = kept();
  if (store === tab) move(tab, keysOf(tab, [site.shop]), browser);
  store.take(...VISITOR);
}

// A visitor's conversations and unsent text go on as the customer's.
export async function bringVisitorIn(me) {
  for (const store of [browser, tab]) {
    for (const key of store.keys("chat").filter(([kind]) => kind === "visitor")) {
      const visitor = store.get(...key);
      if (nameIn(visitor)[0] !== me.shop) continue;
      await post("api/sign_in", { visitor });
      store.take(...key);
    }
    for (const shop of [me.shop, site.shop]) {
      const rename = (key) => key.map((part) => (Array.isArray(part) ? ownerOf(me) : part));
      move(store, keysOf(store, [shop]), browser, rename);
    }
  }
}

// Whoever signs in finds nothing of the customer before them.
export function forgetOthers(token) {
  for (const key of browser.keys("chat")) {
    const owner = key.find(Array.isArray);
    if (owner?.length === 2 && owner[1] && !isSame(owner, nameIn(token))) browser.take(...key);
  }
}

// A visitor who has signed in through a tool has no site to sign out of, and their token now
// opens an account. So the session moves to the tab that they spoke in, and ends with it.
export function confineToTab() {
  move(browser, [VISITOR, ...keysOf(browser, [site.shop])], tab);
}

// For such a session, if its tab was closed before it could be moved.
export function forgetVisitor() {
  for (const key of [VISITOR, ...keysOf(browser, [site.shop])]) browser.take(...key);
}

export const keysOf = (store, owner) =>
  store.keys("chat").filter((key) => isSame(key.find(Array.isArray), owner));

function move(from, keys, to, rename = (key) => key) {
  for (const key of keys) to.set(...rename(key), from.take(...key));
}
