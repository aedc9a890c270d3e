// The monitor: one feed's nodes, perimeter and incidents, asked for again and again.

import { PATIENCE, call, encoded, pause, post, request } from "./api.js";
import { chart } from "./chart.js";
import { all, button, byId, clock, counted, element, figures, list, metres, number, on, onFiles, saveAs, show, time, write } from "./dom.js";
import { MapView } from "./map.js";
import { legend } from "./paint.js";
import { nearest } from "./shapes.js";
import { attempt, state, update, view } from "./store.js";

const POLL = 250; // milliseconds
const REFRESH = 3000; // even without news, since another tab may have acknowledged an incident
const NODES = 200;
const SIGNS = { normal: "", hostile: "! ", silent: "? " };
const STATES = { starting: "Starting", listening: "Listening", finished: "Finished", stopped: "Stopped" };
let asked = 0;
let refreshed = 0;

const map = new MapView(byId("live-field"), {
  click(place) {
    const sensor = state.scene.sensors[nearest(state.scene.sensors, place, 14 / map.scale)];
    attempt(() => choose(sensor?.values.id ?? null));
  },
});
const route = (part = "") => `feeds/${state.feed}${part}`;
const asQuery = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value !== null && value !== ""));

export async function watch(feed) {
  for (const input of all("#filters :is(input, select), #find")) input.value = "";
  const query = { list: "incidents", nodes: NODES };
  update({ feed, query, scene: null, picture: null, status: null, live: null, frozen: null, node: null, history: null });
  if (feed) await loadFeed();
}

export async function loadFeed() {
  const { feed } = state;
  try {
    const scene = await call(route("/map"));
    if (state.feed !== feed) return;
    update({ scene, picture: null });
    await refresh();
    if (!scene?.background) return;
    const image = await createImageBitmap(await (await request(route("/background"))).blob());
    if (state.feed === feed) update({ picture: { image, bounds: scene.background } });
  } catch (error) {
    if (error.status !== 404) throw error;
    ended();
  }
}

function ended() {
  if (sessionStorage.getItem("replay") === state.feed) sessionStorage.removeItem("replay");
  update({ feed: null, live: null, status: null, error: "That feed has ended, or the server was restarted." });
}

// Only the answer to the latest question is taken.
async function refresh(version = null) {
  const [turn, { feed, frozen }] = [++asked, state];
  const { status, live } = await call(route(`?${asQuery({ ...state.query, version, frozen: Boolean(frozen) })}`), PATIENCE);
  if (turn !== asked || state.feed !== feed) return;
  update({ status });
  if (!live || state.frozen) return;
  refreshed = Date.now();
  update({ live });
  await loadHistory();
}

async function loadHistory() {
  const { node, feed, frozen, live } = state;
  if (node === null) return;
  const history = await call(route(`/node?${asQuery({ name: node, until: frozen && live.time })}`), PATIENCE);
  if (state.node === node && state.feed === feed && state.frozen === frozen) update({ history });
}

function choose(node) {
  update({ node, history: null });
  if (node !== null) queueMicrotask(() => byId("node").scrollIntoView({ block: "nearest" }));
  return loadHistory();
}

function ask(changes) {
  update({ query: { ...state.query, before: null, ...changes } });
  return refresh();
}

export async function replay(body, files) {
  const file = files && (await encoded(files))[0];
  const { id } = await post("replays", { ...body, file, replaces: sessionStorage.getItem("replay") });
  sessionStorage.setItem("replay", id);
  location.hash = `monitor/${id}`;
}

export async function keepWatching() {
  for (;;) {
    await pause(state.lost ? 4 * POLL : POLL);
    if (state.view !== "monitor" || !state.feed || state.locked) continue;
    const feed = state.feed;
    await refresh(Date.now() - refreshed < REFRESH ? (state.live?.version ?? null) : null).catch((error) => {
      if (state.feed !== feed) return;
      if (error.status === 404) ended();
      else if (error.status && error.status !== 401) update({ lost: state.lost ?? Date.now() });
    });
  }
}

function verdictOf({ perimeter, counts, open_incidents: open }, status) {
  if (status.state === "starting") return ["", "Starting\u2026", status.is_example ? "An example detector is being trained on generated traffic. That takes a few seconds." : ""];
  if (!counts.normal && !counts.hostile && !counts.silent) return ["", "No node has reported yet", ""];
  if (!perimeter) {
    const title = counts.hostile ? `${counted(counts.hostile, "hostile node")}` : counts.silent ? `${counted(counts.silent, "silent node")}` : "No node is hostile or silent";
    return [counts.hostile ? "bad" : open ? "warn" : "good", title, "No layout was given, so barriers are not counted."];
  }
  const { barriers, wanted, gaps, restore } = perimeter;
  const title = `${counted(barriers, "barrier")} standing, of ${number(wanted)} wanted`;
  if (barriers >= wanted) return ["good", title, "Hostile and silent nodes do not count as sensors."];
  const where = gaps.length ? `${gaps.length === 1 ? "The gap" : `The weakest of ${number(gaps.length)} gaps`} is ${metres(gaps[0].width)} wide. ` : "";
  return [barriers ? "warn" : "bad", title, `${barriers ? "" : "An intruder can walk in unseen. "}${where}${restore ? `Restore node ${restore} first.` : "The layout has too few even when all work."}`];
}

view(
  (state) => [state.live, state.status, state.lost, state.frozen],
  (live, status, lost, frozen) => {
    const isLive = status?.is_live;
    const isDoubtful = Boolean(lost || status?.outages.length);
    byId("feed-kind").className = `chip ${isDoubtful ? "bad" : isLive ? "good" : "warn"}`;
    write("feed-kind", !status ? "\u2026" : lost ? "Not connected" : !isLive ? "Replay" : isDoubtful ? "Interrupted" : "Live");
    const doing = lost || isDoubtful || !status ? "" : `${STATES[status.state]}. `;
    const last = status?.last_report ? `Last report at ${clock(status.last_report)}.` : "";
    write("watching", status ? `${status.source}. ${doing}${last}` : "");
    const banners = [
      ...(status?.outages ?? []).map(({ cause, since }) => ["bad", `${cause.replace(/\.$/, "")}, since ${clock(since)}.`]),
      ...(frozen ? [["warn", `The view is frozen, since ${clock(frozen)}. The monitor goes on.`]] : []),
    ];
    list("outages", banners, String, ([tone, words]) => element("p", { className: `banner ${tone}` }, words));
    byId("freeze").ariaPressed = String(Boolean(frozen));
    byId("freeze").disabled = !live;
    byId("filters").disabled = byId("find").disabled = byId("more-nodes").disabled = Boolean(frozen);
    const [tone, title, words] = live && status ? verdictOf(live, status) : ["", "Connecting\u2026", ""];
    byId("standing").className = `summary ${isDoubtful && tone === "good" ? "" : tone}`;
    write("live-verdict", isDoubtful && live?.reports ? `Last known: ${title[0].toLowerCase()}${title.slice(1)}` : title);
    write("live-explanation", words);
    const { counts, reports, bad_lines: badLines, open_incidents: open } = live ?? {};
    const pairs = live && [["Hostile", counts.hostile], ["Silent", counts.silent], ["Open incidents", open], ["Reports", reports], ...(badLines ? [["Bad lines", badLines]] : [])];
    figures("live-figures", (pairs ?? []).map(([name, value]) => [name, number(value ?? 0)]));
  },
);

view(
  (state) => [state.scene],
  (scene) => {
    show("live-map", scene);
    show("live-legend", scene);
    if (scene) map.fit(scene.frame.bounds);
  },
);

view(
  (state) => [state.scene, state.live?.perimeter, state.node, state.picture],
  (site, perimeter, node, picture) => {
    if (!site) return;
    const scene = { site, picture, chains: perimeter?.chains, gaps: perimeter?.gaps, out: new Map(perimeter?.out) };
    map.show({ ...scene, chosen: site.sensors.find(({ values }) => node === values.id || node?.endsWith(`/${values.id}`)) });
    legend("live-legend", scene);
  },
);

view(
  (state) => [state.live, state.node],
  (live, chosen) => {
    const { nodes = [], matching = 0 } = live ?? {};
    write("nodes-shown", nodes.length < matching ? `${number(nodes.length)} of ${number(matching)}; hostile (!) and silent (?) first` : `${number(matching)}; hostile (!) and silent (?) first`);
    show("more-nodes", nodes.length < matching);
    list("nodes", nodes, String, ([name, condition]) => button({ className: condition, ariaLabel: `Node ${name}: ${condition}`, name }, () => choose(name), SIGNS[condition] + name));
    for (const tile of byId("nodes").children) tile.ariaCurrent = tile.name === chosen ? "true" : null;
  },
);

const nodeLink = (name, words) => (name === null ? words : button({ className: "link" }, () => choose(name), words));

function incidentItem({ id, kind, name, opened, closed, acknowledged, summary, alerts }) {
  const acknowledge = async () => {
    await post(route("/acknowledge"), { incidents: [id] });
    await refresh();
  };
  const chip = element("span", { className: `chip ${closed ? "" : ["attack", "perimeter"].includes(kind) ? "bad" : "warn"}` }, `${closed ? "Closed" : "Open"} ${kind}`);
  const seen = acknowledged ? element("span", { className: "note" }, "Acknowledged") : button({ ariaLabel: `Acknowledge incident ${id}` }, acknowledge, "Acknowledge");
  const when = element("span", { className: "note" }, chip, " ", time(opened), closed && " to ", closed && time(closed));
  return element("li", {}, element("div", { className: "heading" }, when, seen), element("p", {}, nodeLink(name, `${summary}${alerts ? ` (${counted(alerts, "alert")})` : ""}`)));
}

const alertItem = ({ id, name, time: when, title, reasons }, linked = true) =>
  element("li", {}, element("p", {}, time(when), " ", nodeLink(linked ? name : null, `Alert ${number(id)}: ${title}`)), element("p", { className: "note" }, reasons));

view(
  (state) => [state.live, state.query],
  (live, query) => {
    for (const each of all("[data-list]")) each.ariaPressed = String(each.dataset.list === (live ?? query)?.list);
    const { events = [], total = null, has_older: hasOlder } = live ?? {};
    write("total", total === null ? "" : `${number(total)} found`);
    const build = (event) => (event ? (live.list === "alerts" ? alertItem : incidentItem)(event) : element("li", { className: "note" }, "None."));
    list("events", events.length ? events : [null], JSON.stringify, build);
    show("older", hasOlder);
    show("newest", query?.before);
  },
);

view(
  (state) => [state.node, state.history, state.measurement],
  (node, history, measurement) => {
    show("node", node !== null);
    if (node === null) return;
    const { reports = [], alerts = [], headings = {}, state: condition } = history ?? {};
    write("history-title", `Node ${node}${history ? `: ${condition ?? "never heard"}` : ""}`);
    const name = measurement in headings ? measurement : (history?.telling ?? Object.keys(headings)[0]);
    list("measurement", Object.entries(headings), String, ([value, heading]) => element("option", { value }, heading));
    byId("measurement").value = name;
    show("measurement", reports.length);
    const points = reports.map((report, x) => ({ x, y: report[name], marked: report.alert })).filter(({ y }) => y !== null);
    const title = `${headings[name]} in the last ${counted(reports.length, "report")}, of which ${reports.filter((each) => each.alert).length} raised an alert`;
    const ends = points.length && [reports[0], reports.at(-1)].map((each) => clock(each.time));
    byId("history").replaceChildren(...(points.length ? [chart(points, { title, ends, caption: `The last ${counted(reports.length, "report")}; \u25c6 raised an alert` })] : []));
    list("reasons", alerts, (alert) => alert.id, (alert) => alertItem(alert, false));
  },
);

view(
  (state) => [state.server, state.feed],
  (server, feed) => {
    show("to-live", server?.has_feed && feed !== "live");
    for (const id of ["example", "idle-example", "example-attack"]) show(id, server?.has_example);
  },
);

const startOfDay = (day) => day && new Date(`${day}T00:00`).toISOString();
for (const id of ["example", "idle-example", "example-attack"]) on(id, "click", () => replay({}));
for (const id of ["replay", "idle-replay"]) onFiles(id, (files) => replay({}, files));
for (const each of all("[data-list]")) on(each, "click", () => ask({ list: each.dataset.list }));
on("kind", "change", ({ target }) => ask({ kind: target.value }));
on("stage-filter", "change", ({ target }) => ask({ only: target.value }));
on("search", "input", ({ target }) => ask({ search: target.value }));
on("since", "change", ({ target }) => ask({ since: startOfDay(target.value) }));
on("find", "input", ({ target }) => ask({ find: target.value, nodes: NODES }));
on("more-nodes", "click", () => ask({ nodes: Math.min(state.server.most_nodes, state.query.nodes + 4 * NODES) }));
on("older", "click", () => ask({ before: state.live.events.at(-1).id }));
on("newest", "click", () => ask({}));
on("measurement", "change", ({ target }) => update({ measurement: target.value }));
on("close-node", "click", () => choose(null));
on("freeze", "click", () => {
  update({ frozen: state.frozen ? null : Date.now() });
  return refresh();
});
on("export", "click", async () => saveAs(`${state.query.list}.csv`, await (await request(route(`/table?${asQuery(state.query)}`))).blob()));
