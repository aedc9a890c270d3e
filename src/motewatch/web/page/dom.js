// Building elements, and writing numbers and times. Text from files only ever becomes text nodes.

import { attempt } from "./store.js";

export const byId = (id) => document.getElementById(id);
export const show = (id, shown) => (byId(id).hidden = !shown);
export const all = (selector) => [...document.querySelectorAll(selector)];

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const button = (properties, action, ...children) => element("button", { ...properties, onclick: () => attempt(action) }, ...children);

// The same words again would be read out again by a screen reader.
export function write(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

// The library names an option in backticks.
export const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? element("code", {}, part) : part));

export function on(target, type, action) {
  (typeof target === "string" ? byId(target) : target).addEventListener(type, (event) => {
    if (type === "submit") event.preventDefault();
    attempt(() => action(event));
  });
}

// The input is cleared, so that the same file can be chosen again.
export function onFiles(id, action) {
  on(id, "change", async ({ target }) => {
    const files = [...target.files];
    if (files.length) await action(files).finally(() => (target.value = ""));
  });
}

// An item that has not changed keeps its element, and with it the keyboard's focus and a click that has begun.
export function list(id, items, keyOf, build) {
  const parent = byId(id);
  const known = new Map([...parent.children].map((child) => [child.key, child]));
  const wanted = items.map((item) => known.get(keyOf(item)) ?? Object.assign(build(item), { key: keyOf(item) }));
  const kept = new Set(wanted);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  wanted.forEach((child, place) => parent.children[place] === child || parent.insertBefore(child, parent.children[place] ?? null));
}

export function figures(id, pairs) {
  list(id, pairs, String, ([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));
}

const formats = [0, 1, 2, 3].map((maximumFractionDigits) => new Intl.NumberFormat("en", { maximumFractionDigits }));
export const number = (value, digits = 0) => formats[digits].format(value);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const metres = (length) => `${number(length, length < 0.1 ? 3 : 1)} m`;
// Rounded down, so that a near certainty is not called one.
export const percent = (share) => `${number(Math.floor(1000 * share + 1e-9) / 10, 1)}%`;

const ofDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const dated = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function clock(when) {
  const date = new Date(when);
  return (date.toDateString() === new Date().toDateString() ? ofDay : dated).format(date);
}

export const time = (when) => element("time", { dateTime: new Date(when).toISOString() }, clock(when));

export function saveAs(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
