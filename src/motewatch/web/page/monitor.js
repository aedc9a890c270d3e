// Nodes, alerts and one node's history, as the server's watch reports them.

import { byId, call, chosenFile, counted, element, on, showError } from "./shared.js";

const POLL_MILLISECONDS = 500;
const tiles = new Map();
let chosen = null;
let shownAlerts = -1;
let timer = null;

const nameOf = ({ network, node }) => `${network == null ? "" : `${network}/`}${node ?? "(no id)"}`;

function showNodes({ nodes, roles }) {
  byId("roles").textContent = roles[0] === roles[1] ? `\u25b2 ${roles[1]}` : `\u25cf ${roles[0]}, \u25b2 ${roles[1]}`;
  const names = new Set(nodes.map(nameOf));
  for (const [name, tile] of tiles) if (!names.has(name) && tiles.delete(name)) tile.remove();
  for (const node of nodes) {
    const name = nameOf(node);
    // Tiles are kept and changed, so that the keyboard's focus stays where it is.
    if (!tiles.has(name)) {
      tiles.set(name, byId("nodes").appendChild(element("button", { onclick: () => choose(node) })));
    }
    const [className, sign, state] = node.alert ? ["attack", "!", node.label] : node.suspect ? ["suspect", "\u25b2", roles[1]] : ["", "\u25cf", roles[0]];
    const title = `Node ${name}: ${state}`;
    const ariaCurrent = String(chosen !== null && nameOf(chosen) === name);
    Object.assign(tiles.get(name), { className, textContent: `${sign} ${name}`, title, ariaLabel: title, ariaCurrent });
  }
}

function showAlerts(alerts) {
  const items = alerts.reverse().map((alert) => {
    const title = element("b", {}, `${alert.attack}: node ${nameOf(alert)}`);
    const reasons = Object.entries(alert.evidence).map(([name, value]) => element("small", {}, `${name} = ${value}`));
    return element("li", {}, title, `, round ${alert.round ?? "unknown"}, ${(100 * alert.probability).toFixed(0)}%`, ...reasons);
  });
  byId("alerts").replaceChildren(...(items.length ? items : [element("li", {}, "None yet.")]));
}

async function showHistory({ roles, headings }) {
  const query = new URLSearchParams(Object.entries(chosen).filter(([, value]) => value !== null));
  const { history } = await call(`monitor/node?${query}`);
  const row = (tag, cells, className = "") => element("tr", { className }, ...cells.map((cell) => element(tag, {}, String(cell ?? "-"))));
  const cells = (each) => [each.round, roles[Number(each.suspect)], each.label, each.probability.toFixed(3), ...Object.keys(headings).map((name) => each[name])];
  byId("history-title").textContent = `History of node ${nameOf(chosen)}`;
  byId("history").replaceChildren(
    row("th", ["Round", "Role", "Judged", "Probability", ...Object.values(headings)]),
    ...history.reverse().map((each) => row("td", cells(each), each.alert ? "attack" : "")),
  );
}

function choose({ network, node }) {
  chosen = { network, node };
  refresh().catch(showError);
}

async function refresh() {
  const snapshot = await call("monitor");
  const counts = `${counted(snapshot.reports, "report")}, ${counted(snapshot.alert_count, "alert")}, ${counted(snapshot.bad_lines, "bad line")}`;
  const caveat = snapshot.example_detector ? " The detector is an example, trained on generated traffic; serve your own with --model." : "";
  byId("watching").replaceChildren(element("b", {}, snapshot.source), ` (${snapshot.state}): ${counts}.${caveat}`);
  const suspect = snapshot.nodes.find((node) => node.alert);
  if (!chosen && suspect) chosen = { network: suspect.network, node: suspect.node };
  showNodes(snapshot);
  if (shownAlerts !== snapshot.alert_count) showAlerts(snapshot.alerts);
  shownAlerts = snapshot.alert_count;
  if (chosen) await showHistory(snapshot);
}

async function restart(path, body) {
  await call(path, body);
  [chosen, shownAlerts] = [null, -1];
  byId("history").replaceChildren();
  byId("pause").ariaPressed = "false";
  await refresh();
}

on("example", "click", () => restart("monitor/example", {}));
on("telemetry-file", "change", async (event) => restart("monitor/replay", await chosenFile(event.target)));
on("pause", "click", ({ target }) => (target.ariaPressed = String(target.ariaPressed !== "true")));

export async function showMonitor() {
  clearTimeout(timer);
  if (byId("monitor").hidden || !byId("sign-in").hidden) return;
  if (byId("pause").ariaPressed !== "true") await refresh().catch(showError);
  timer = setTimeout(showMonitor, POLL_MILLISECONDS);
}
