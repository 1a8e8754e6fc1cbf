// The script tag: <script src="https://AGENT/widget.js" data-shop="SHOP" data-token="TOKEN" async>.
// It adds a launcher, and the chat page in a frame. Styles are set through the DOM, so that the
// site's own CSS and its Content-Security-Policy leave them alone.
(() => {
  const { src, dataset } = document.currentScript;
  // Turbo and its like swap the body for the next page's, and run the tag again.
  if (window.frugalChat) return window.frugalChat.useTag(dataset);
  const page = new URL("chat?widget", src);
  const lang = dataset.lang || document.documentElement.lang;
  for (const [name, value] of Object.entries({ shop: dataset.shop, graph: dataset.graph, lang })) {
    if (value) page.searchParams.set(name, value);
  }

  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const holder = make("frugal-chat");
  const root = holder.attachShadow({ mode: "open" });
  // A popover is in the top layer: above any z-index, and untouched by the page's transforms.
  const layer = root.appendChild(make("div", { popover: "manual" }));
  const launcher = layer.appendChild(make("button", { hidden: true, ariaExpanded: false }));
  const badge = launcher.appendChild(make("span"));
  const panel = layer.appendChild(make("dialog"));
  const isSmall = matchMedia("(max-width: 480px), (max-height: 480px)");
  const styles = new CSSStyleSheet();
  styles.replaceSync(`
    :host { all: initial !important; position: fixed !important; }
    div { width: 0; height: 0; padding: 0; border: 0; }
    button, dialog { position: fixed; inset: auto 20px 20px auto; padding: 0; border: 0;
      box-shadow: 0 6px 28px #0004; }
    button { width: 56px; height: 56px; border-radius: 50%; cursor: pointer; }
    button:focus-visible { outline: 3px solid #fff; box-shadow: 0 0 0 6px #000; }
    button::before { content: ""; position: absolute; inset: 16px 14px; background: currentColor;
      clip-path: path("M5 0h18a5 5 0 0 1 5 5v9a5 5 0 0 1-5 5H13l-7 5v-5H5a5 5 0 0 1-5-5V5a5 5 0 0 1 5-5"); }
    span { position: absolute; top: -4px; right: -4px; min-width: 20px; border-radius: 10px;
      background: #c4281c; color: #fff; font: 600 12px/20px system-ui; }
    span:empty { display: none; }
    dialog { bottom: 88px; width: 400px; height: min(680px, 100dvh - 108px); margin: 0;
      overflow: hidden; border-radius: 16px; }
    dialog:modal { inset: 0; width: 100%; max-width: none; height: 100%; max-height: none;
      border-radius: 0; }
    iframe { display: block; width: 100%; height: 100%; border: 0; }`);
  root.adoptedStyleSheets = [styles];

  // Drafts and a visitor's session are kept in this site's storage, if it has any.
  const [OPEN, HAD_TOKEN] = ['frugal ["open"]', 'frugal ["had a token"]'];
  const isOurs = (name) => name.startsWith("frugal [") && !name.includes('"desk"');
  function stored(area) {
    try {
      return Object.fromEntries(Object.entries(window[area]).filter(([name]) => isOurs(name)));
    } catch {
      return {};
    }
  }
  function store(area, name, value) {
    try {
      if (value === null) window[area].removeItem(name);
      else window[area].setItem(name, value);
    } catch {}
  }
  const AREAS = ["localStorage", "sessionStorage"];

  const state = { token: null, isOpen: false };
  let frame, isReady, tagToken;
  let words = {};
  const tell = (more) =>
    isReady && frame.contentWindow.postMessage({ frugal: { ...state, ...more } }, page.origin);

  function loadFrame() {
    [frame, isReady, badge.textContent] = [make("iframe", { src: page }), false, ""];
    panel.replaceChildren(frame);
  }

  // A panel that fills the screen is modal, so that the focus cannot go behind it.
  function place() {
    if (!holder.isConnected) return;
    panel.close();
    if (state.isOpen && isSmall.matches) panel.showModal();
    else panel.open = state.isOpen;
  }

  function toggle(isOpen, movesFocus = true) {
    state.isOpen = launcher.ariaExpanded = isOpen;
    store("sessionStorage", OPEN, isOpen ? "true" : null);
    place();
    if (movesFocus) (isOpen ? frame : launcher).focus();
    tell();
  }

  // The site's token is never stored. Its tabs tell each other of it, and of a sign-out.
  const tabs = new BroadcastChannel(`frugal ${page.origin} ${dataset.shop}`);
  tabs.onmessage = ({ data }) => useToken(data);
  const signIn = (token) => (tabs.postMessage(token || null), useToken(token || null));

  function useToken(token) {
    state.token = token;
    if (token) return tell();
    loadFrame(); // first, so that the old one can store nothing more
    for (const area of AREAS) Object.keys(stored(area)).forEach((name) => store(area, name, null));
  }

  // A tag that had a token on the last page, and has none on this one, is a sign-out.
  function useTag({ token }) {
    if (token || tagToken || stored("localStorage")[HAD_TOKEN]) signIn(token);
    if (token) store("localStorage", HAD_TOKEN, "true");
    tagToken = token;
  }

  // The launcher appears only once the page has spoken, so a site that may not frame it gets none.
  addEventListener("message", ({ source, origin, data }) => {
    if (source !== frame.contentWindow || origin !== page.origin) return;
    const { ready, look, unread, close, expired, save, signOut } = data.frugal;
    if (ready && stored("sessionStorage")[OPEN]) toggle(true, false);
    isReady ||= ready;
    if (ready) tell({ saved: Object.fromEntries(AREAS.map((area) => [area, stored(area)])) });
    if (save && isOurs(save[1])) store(...save);
    if (look) {
      words = look;
      Object.assign(launcher.style, { background: look.colour, color: look.ink });
      launcher.hidden = false;
      frame.title = panel.ariaLabel = launcher.title = look.title;
    }
    if (unread !== undefined) badge.textContent = unread || "";
    const news = badge.textContent && `, ${words.unread}: ${badge.textContent}`;
    launcher.ariaLabel = `${words.title ?? ""}${news}`;
    if (close) toggle(false);
    if (signOut) signIn(null);
    if (expired) dispatchEvent(new Event("frugal:expired"));
  });
  addEventListener("storage", ({ key, newValue, storageArea }) => {
    if (key === null) loadFrame(); // the site has cleared it
    else if (isOurs(key) && storageArea === localStorage) tell({ changed: [key, newValue] });
  });
  addEventListener("pageshow", ({ persisted }) => persisted && loadFrame());

  launcher.onclick = () => toggle(!state.isOpen);
  panel.oncancel = (event) => (event.preventDefault(), toggle(false));
  isSmall.onchange = place;
  window.frugalChat = {
    open: () => toggle(true),
    close: () => toggle(false),
    signIn: (token) => (token || state.token) && signIn(token),
    signOut: () => signIn(null),
    useTag,
  };
  loadFrame();
  useTag(dataset);
  // Beside the body, where it outlasts one that is swapped.
  function mount() {
    document.documentElement.append(holder);
    layer.showPopover();
    place();
  }
  if (document.body) mount();
  else addEventListener("DOMContentLoaded", mount);
})();
