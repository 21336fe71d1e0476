// What both pages use. Text reaches a page only through `append`, so nothing that a model wrote is read as HTML.
"use strict";

const SwarmLens = (() => {
  const requested = new Map(), LENGTHY = 600;

  /** Spells out the characters that force a direction, since one of them can reverse the page's own words after it. */
  const visible = (text) => text.replace(/[\u202a-\u202e\u2066-\u2069]/g, (control) => `<U+${control.charCodeAt(0).toString(16).toUpperCase()}>`);

  function build(element, ...parts) {
    for (const part of parts.flat(Infinity)) {
      if (part === null || part === undefined || part === false) continue;
      if (part.constructor !== Object) element.append(typeof part === "string" ? visible(part) : part);
      else for (const [name, value] of Object.entries(part)) {
        if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
        else if (value !== null && value !== undefined && value !== false) element.setAttribute(name, value);
      }
    }
    return element;
  }

  /** A maker of elements from "tag.class", then attributes and children in any order. */
  const maker = (namespace) => (selector, ...parts) => {
    const [tag, ...classes] = selector.split(".");
    const element = build(document.createElementNS(namespace, tag), ...parts);
    if (classes.length) element.classList.add(...classes);
    return element;
  };

  /** Turns the integer arrays that Python packed into typed arrays, wherever they lie in a value. */
  async function unpack(value) {
    if (value?.$deflated) {
      const bytes = Uint8Array.from(atob(value.$deflated), (letter) => letter.charCodeAt(0));
      const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
      return new { 1: Int8Array, 2: Int16Array, 4: Int32Array }[value.$size](await new Response(stream).arrayBuffer());
    }
    for (const [key, inner] of Object.entries(value)) if (inner && typeof inner === "object") value[key] = await unpack(inner);
    return value;
  }

  const html = maker("http://www.w3.org/1999/xhtml");

  return {
    html,
    svg: maker("http://www.w3.org/2000/svg"),
    unpack,
    /** What an agent said, in the direction of its own script. A lengthy text is cut short until the reader asks. */
    quote(text) {
      if (text.length <= LENGTHY && text.split("\n").length <= 8) return html("q", { dir: "auto" }, text);
      return [html("q.lengthy", { dir: "auto" }, text), html("small.shortened", `Shortened from ${text.length.toLocaleString("en")} characters.`)];
    },
    fill(element, ...parts) {
      element.replaceChildren();
      return build(element, ...parts);
    },
    /** The value in one of the report's data scripts, which is read once. */
    load(name) {
      if (!requested.has(name)) requested.set(name, new Promise((resolve, reject) => {
        const script = Object.assign(document.createElement("script"), { src: `${name}.js`, resolve });
        script.onerror = () => {
          requested.delete(name); // A web host may have it at the next try.
          reject(new Error(`${name}.js is missing. Copy the whole report folder.`));
        };
        document.head.append(script);
      }));
      return requested.get(name);
    },
    loaded: (value) => document.currentScript.resolve(value),
    /** A value as the tables print it. */
    text: (value) => (typeof value === "number" && !Number.isInteger(value) ? String(+value.toPrecision(4)) : String(value ?? "")),
    words: (name) => name.replaceAll("_", " "),
  };
})();
