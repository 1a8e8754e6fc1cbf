// What the browser remembers. Where storage is barred, values last as long as the page.
class Store {
  #unsaved = new Map();

  // `area()` gives an object of strings, such as `localStorage`, or throws.
  constructor(area) {
    this.area = area;
  }

  get(...key) {
    try {
      return this.#unsaved.get(nameOf(key)) ?? JSON.parse(this.area()[nameOf(key)]);
    } catch {
      return null;
    }
  }

  // The last argument is the value. An empty one removes the key.
  set(...key) {
    const value = key.pop();
    this.#unsaved.delete(nameOf(key));
    try {
      if (value) this.area()[nameOf(key)] = JSON.stringify(value);
      else delete this.area()[nameOf(key)];
    } catch {
      if (value) this.#unsaved.set(nameOf(key), value);
    }
  }

  // The keys of a page, "chat" or "desk". Each of the desk's has its name in it.
  keys(page) {
    const names = new Set(this.#unsaved.keys());
    try {
      for (const name of Object.keys(this.area())) if (name.startsWith("frugal [")) names.add(name);
    } catch {}
    const keys = [...names].map((name) => JSON.parse(name.slice("frugal ".length)));
    return keys.filter((key) => key.includes("desk") === (page === "desk"));
  }

  take(...key) {
    const value = this.get(...key);
    this.set(...key, null);
    return value;
  }
}

const nameOf = (key) => `frugal ${JSON.stringify(key)}`;

export const browser = new Store(() => localStorage);
export const tab = new Store(() => sessionStorage);
