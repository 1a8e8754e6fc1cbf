// Where the token comes from: the site that frames this page (see widget.js), or the address.
import { signOut, watchToken } from "../shared/api.js";
import { $ } from "../shared/dom.js";
import { browser, tab } from "../shared/store.js";

export const isFramed = new URLSearchParams(location.search).has("widget") && parent !== window;
export const host = { isOpen: !isFramed };

// Any parent may hear this: the page's policy lets only the shop's own sites frame it.
export const tellHost = (news) => isFramed && parent.postMessage({ frugal: news }, "*");
export const leave = () => (isFramed ? tellHost({ signOut: true }) : signOut("chat"));

export function connect(useToken, opened) {
  if (!isFramed) return watchToken("chat", useToken);
  let copies;
  addEventListener("message", ({ source, data }) => {
    if (source !== parent || !data?.frugal) return;
    const { saved, changed, token, isOpen } = data.frugal;
    if (saved) {
      copies = saved;
      browser.area = siteStorage("localStorage", copies);
      tab.area = siteStorage("sessionStorage", copies);
    }
    const wasOpen = host.isOpen;
    host.isOpen = isOpen;
    useToken(token);
    if (changed) {
      const [name, value] = changed;
      if (value === null) delete copies.localStorage[name];
      else copies.localStorage[name] = value;
      dispatchEvent(new Event("storage"));
    }
    if (isOpen && !wasOpen && !saved) opened();
  });
  const close = () => tellHost({ close: true });
  Object.assign($("#close"), { hidden: false, onclick: close });
  addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && close());
  tellHost({ ready: true });
}

// Browsers often deny a frame storage of its own, so the site's page keeps things for it.
function siteStorage(area, copies) {
  const save = (name, value) => tellHost({ save: [area, name, value] });
  const copy = new Proxy(copies[area], {
    set: (values, name, value) => (save(name, value), Reflect.set(values, name, value)),
    deleteProperty: (values, name) => (name in values && save(name, null), delete values[name]),
  });
  return () => copy;
}
