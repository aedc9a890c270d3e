// Which screen is shown, the banners, the token, and the list of sites.

import { PATIENCE, call, pause } from "./api.js";
import { button, byId, counted, element, list, on, onFiles, clock, show, time, withCode, write } from "./dom.js";
import { keepWatching, loadFeed, watch } from "./monitor.js";
import "./planner.js";
import { cancelJob, create, load, open } from "./site.js";
import { attempt, state, update, view } from "./store.js";

const HEARTBEAT = 2000; // milliseconds
const VIEWS = ["sites", "planner", "monitor"];

// The address is #sites, #planner/SITE or #monitor/FEED. Without an id, it is what this tab showed last.
async function navigate() {
  const [name, id] = location.hash.slice(1).split("/");
  const screen = VIEWS.includes(name) ? name : "sites";
  if (state.job) cancelJob();
  update({ site: null, draft: null, conflict: null, reading: null, feed: null, scene: null, tool: "select", sketch: [] });
  update({ server: await call("server"), locked: null });
  const usual = { planner: sessionStorage.getItem("site"), monitor: state.server.has_feed ? "live" : sessionStorage.getItem("replay") }[screen];
  if (!id && usual) return location.replace(`#${screen}/${usual}`);
  if (screen === "planner" && !id) return location.replace("#sites");
  update({ view: screen });
  if (screen === "monitor") return watch(id ?? null);
  if (screen === "sites") return listSites();
  try {
    await load(id);
    sessionStorage.setItem("site", id);
  } catch (error) {
    sessionStorage.removeItem("site");
    update({ view: "sites" });
    await listSites();
    throw error;
  }
}

const listSites = async () => update({ saved: await call("sites") });

async function deleteSite({ id, name }) {
  if (!confirm(`Delete ${name} for good?`)) return;
  await call(`sites/${id}`, { method: "DELETE" });
  if (sessionStorage.getItem("site") === id) sessionStorage.removeItem("site");
  await listSites();
}

view(
  (state) => [state.view, state.locked, state.site?.settings.name, state.feed],
  (screen, locked, site, feed) => {
    const shown = locked ? "sign-in" : screen === "monitor" && !feed ? "idle" : screen === "planner" && site === undefined ? null : screen;
    for (const id of [...VIEWS, "sign-in", "idle"]) show(id, id === shown);
    for (const name of VIEWS) byId(`to-${name}`).ariaCurrent = name === screen ? "page" : null;
    show("wrong-token", locked === "wrong");
    document.title = site ? `${site} - Motewatch` : "Motewatch";
  },
);

view(
  (state) => [state.error, state.lost],
  (error, lost) => {
    show("failure", error);
    byId("error").replaceChildren(...withCode(error ?? ""));
    show("lost", lost);
    write("lost", lost ? `No answer from the server since ${clock(lost)}. What you see may be out of date.` : "");
  },
);

view(
  (state) => [state.saved],
  (saved) =>
    list("saved", saved?.length === 0 ? [null] : (saved ?? []), JSON.stringify, (site) => {
      if (!site) return element("li", { className: "note" }, "None yet. A site is saved on this server as you change it.");
      const about = element("span", { className: "note" }, `${counted(site.sensors, "sensor")}, changed `, time(1000 * site.changed));
      return element("li", {}, element("a", { href: `#planner/${site.id}` }, site.name), about, button({ ariaLabel: `Delete ${site.name}` }, () => deleteSite(site), "Delete"));
    }),
);

on("sign-in", "submit", () => {
  sessionStorage.setItem("token", byId("token").value.trim());
  update({ locked: "needed" });
  return navigate();
});
on("dismiss", "click", () => {});
on("new-site", "click", () => create({}));
on("example-site", "click", () => create({ example: true }));
for (const holds of ["site", "layout"]) onFiles(`new-from-${holds}`, (files) => open(holds, files, {}, true));
on(window, "hashchange", navigate);

async function listen() {
  for (;;) {
    await pause(HEARTBEAT);
    if (state.locked) continue;
    const wasLost = state.lost;
    const server = await call("server", PATIENCE).catch(() => null);
    if (server && wasLost) update({ error: null });
    if (!server || (state.server && (server.started === state.server.started || state.view !== "monitor"))) continue;
    // A server that has been started again may watch another layout. The operator's filters stay as they are.
    const keepsFeed = state.server && state.feed;
    update({ server });
    attempt(keepsFeed ? loadFeed : navigate);
  }
}

attempt(navigate);
listen();
keepWatching();
