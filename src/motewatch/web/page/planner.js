// The planner's views, and its panel's controls.

import { chart } from "./chart.js";
import { all, button, byId, counted, element, figures, list, metres, number, on, onFiles, percent, show, withCode, write } from "./dom.js";
import { AREAS, describe, map, remove } from "./editing.js";
import { replay } from "./monitor.js";
import { legend, roleName, roles } from "./paint.js";
import { boundsAbout, isPoint } from "./shapes.js";
import { cancelJob, download, edit, open, resolveConflict, selected, shown, step, work } from "./site.js";
import { attempt, state, update, view } from "./store.js";

const HINTS = {
  boundary: "Click each corner of the fence, and then the first again.",
  asset: "Click each corner of what must not be reached, and then the first again.",
  building: "Click each corner of the building, and then the first again.",
  mount: "Click where a sensor may stand.",
  beam: "Click where the beam starts, and where it ends.",
  sensor: "Click to place a sensor. Drag a camera's handle to turn it.",
};
const SENSOR_FIELDS = { id: "Id", range: "Range (m)", heading: "Heading (\u00b0)", fov: "View (\u00b0)", min_range: "Dead zone (m)", detection: "Chance (0 to 1)", height: "Height (m)", mount: "Mount" };
const CATALOGUE = { type: "Type", range: "Range", fov: "View", detection: "Chance", price: "Price" };
const TEXTS = ["id", "name", "type", "mount"];

const configure = (settings) => edit({ action: "configure", ...settings });
const valueOf = (input) => (input.type === "checkbox" ? input.checked : input.value === "" ? null : input.type === "number" ? Number(input.value) : input.value);

// A field shows what was counted, except while the user is typing in it. One that was refused goes back.
function bind(input, change) {
  input.addEventListener("input", () => (input.isTyping = true));
  input.addEventListener("blur", () => (input.isTyping = false));
  on(input, "change", () => {
    input.isTyping = false;
    return change(valueOf(input));
  });
  return input;
}

function fill(input, value) {
  if (!input.isTyping && !state.pending) input[input.type === "checkbox" ? "checked" : "value"] = value ?? "";
}

function verdictOf({ count, problem, findings, settings, sensors, ground }) {
  if (problem) return [sensors.length || ground.features.length ? "warn" : "", sensors.length || ground.features.length ? "Not counted yet" : "An empty site", problem];
  const [{ barriers }, wanted] = [count, settings.barriers];
  const most = findings?.upper_bound > barriers ? ` There may be up to ${findings.upper_bound}, but no more are proved.` : "";
  const title = `${counted(barriers, "barrier")}, of ${number(wanted)} wanted`;
  if (!barriers) return ["bad", title, most ? `No barrier is proved.${most}` : "An intruder can walk in unseen."];
  return [barriers < wanted ? "warn" : "good", title, `Every way in is seen by at least ${counted(barriers, "sensor")}.${most}`];
}

view(
  () => [shown()],
  (site) => {
    if (!site) return;
    const [[tone, title, words], { count, findings }] = [verdictOf(site), site];
    byId("summary").className = `summary ${tone}`;
    write("verdict", title);
    list("explanation", [findings?.error ? `${words} ${findings.error}` : words], String, (text) => element("span", {}, ...withCode(text)));
    const later = (value) => value ?? (findings || !count ? "\u2013" : "\u2026");
    figures("figures", [
      ["Sensors", count && count.sensors < site.sensors.length ? `${number(count.sensors)} of ${number(site.sensors.length)}` : number(site.sensors.length)],
      ["Gaps", later(findings?.gaps && number(findings.gaps.length))],
      ["Critical", later(findings?.critical && number(findings.critical.length))],
      ["Chance of detection", later(findings?.path && percent(findings.probability))],
    ]);
    const gaps = (findings?.gaps ?? []).map((gap, place) => ({ ...gap, place }));
    show("gap-section", gaps.length);
    list("gaps", gaps, JSON.stringify, ({ place, width, barriers, between, line }) => {
      const words = `Gap ${place + 1}: ${metres(width)} wide, ${counted(barriers, "barrier")}${between.length ? `, beside ${between.join(" and ")}` : ""}`;
      return element("li", {}, button({ className: "link" }, () => map.fit(boundsAbout(line, 40)), words));
    });
    const leftOut = Object.entries(count?.left_out ?? {}).map(([reason, rows]) => `Not counted (${reason}): ${number(rows.length)}.`);
    const notes = [...(count ? [`The intruder goes ${site.ground.region.crossing}.`] : []), `Positions are in ${site.frame.system}.`, "Sensors detect independently of each other.", ...leftOut, ...(findings?.notes ?? [])];
    list("assumed", [...new Set(notes)], String, (note) => element("li", {}, ...withCode(note)));
  },
);

view(
  (state) => [shown(), state.selection, state.sketch, state.picture, state.tool],
  (site, selection, sketch, picture, tool) => {
    if (!site) return;
    const { count, findings } = site;
    const out = new Map(Object.values(count?.left_out ?? {}).flatMap((rows) => rows.map((row) => [row, "off"])));
    const scene = { site, picture, sketch, out, chains: count?.chains, gaps: findings?.gaps ?? [], path: findings?.path, critical: findings?.critical };
    map.show({ ...scene, chosen: selected(), corner: selection?.corner, isPlacing: tool !== "select" });
    legend("planner-legend", scene);
  },
);

// The map moves only when there is something new to see: another site, a file, a typed region or a place.
view(
  ({ site, outcome }) => [site?.id, site?.frame.on_earth, site?.ground.region?.typed, outcome?.opened && outcome],
  (id) => id && !state.draft && map.fit(state.site.frame.bounds),
);

view(
  (state) => [state.site, state.pending, state.job, state.conflict, state.lost],
  (site, pending, job, conflict, lost) => {
    show("conflict", conflict);
    show("insist", conflict?.action);
    if (!site) return;
    const { settings, frame, ground, sensors, background } = site;
    write("saving", pending ? "Working\u2026" : conflict || lost ? "" : "Saved");
    for (const name of ["name", "barriers", "range", "radio_range"]) fill(byId(name), settings[name]);
    fill(byId("region"), ground.region?.typed);
    fill(byId("place"), "");
    show("region-field", !frame.on_earth);
    show("place-field", !(sensors.length || ground.features.length || background));
    byId("undo").disabled = !site.can_undo;
    byId("redo").disabled = !site.can_redo;
    // These stay enabled on a site that has no count, since a field that was just typed in may be about to give it one.
    for (const each of all("#work button")) each.disabled = Boolean(job);
    for (const each of all("[data-file]")) each.hidden = each.dataset.file === "map.kml" && !frame.on_earth;
    for (const each of all("[data-clear]")) each.hidden = !{ sensors: sensors.length, background, terrain: site.has_terrain }[each.dataset.clear];
    const typeWas = byId("type").value;
    list("type", settings.catalogue.map((each) => each.type), String, (name) => element("option", { value: name }, name));
    if (settings.catalogue.some((each) => each.type === typeWas)) byId("type").value = typeWas;
    showCatalogue(settings.catalogue);
  },
);

function showCatalogue(catalogue) {
  const changed = (change) => edit(() => ({ action: "configure", catalogue: change(state.site.settings.catalogue) }));
  const field = (row, name) => {
    const input = element("input", { name, type: TEXTS.includes(name) ? "text" : "number", step: "any", ariaLabel: `${CATALOGUE[name]} of type ${row + 1}` });
    return element("td", {}, bind(input, (value) => changed((types) => types.with(row, { ...types[row], [name]: value }))));
  };
  const headings = [...Object.values(CATALOGUE), element("span", { className: "unseen" }, "Remove")];
  list("catalogue", [-1, ...catalogue.keys()], Number, (row) => {
    if (row < 0) return element("tr", {}, ...headings.map((heading) => element("th", {}, heading)));
    const removal = button({ ariaLabel: `Remove type ${row + 1}` }, () => changed((types) => types.toSpliced(row, 1)), "\u00d7");
    return element("tr", {}, ...Object.keys(CATALOGUE).map((name) => field(row, name)), element("td", {}, removal));
  });
  all("#catalogue tr").slice(1).forEach((tr, row) => tr.querySelectorAll("input").forEach((input) => fill(input, catalogue[row][input.name])));
}

view(
  (state) => [state.tool, state.sketch, state.site?.ground.features.length === 0],
  (tool, sketch, isBare) => {
    for (const each of all("[data-tool]")) each.ariaPressed = String(each.dataset.tool === tool);
    write("hint", HINTS[tool] ?? (isBare ? "To begin, choose Fence and click its corners; or open a file." : ""));
    show("close-shape", AREAS.includes(tool) && sketch.length > 2);
    show("leave-open", tool === "boundary" && sketch.length > 1);
    byId("field").style.cursor = tool === "select" ? "default" : "crosshair";
  },
);

function fieldsOf({ shape, properties }) {
  if (!properties) return { ...(isPoint(shape) ? SENSOR_FIELDS : { id: "Id", detection: SENSOR_FIELDS.detection }), status: "Working" };
  const own = { boundary: { width: "Belt width (m)" }, mount: { price: "Price" } }[properties.role];
  return { role: "Role", [properties.role === "mount" ? "id" : "name"]: "Name", ...own };
}

// On a wide screen the panel scrolls by itself, and the inspector is at its top.
view(
  ({ selection }) => [selection?.layer, selection?.index],
  (layer) => layer && byId("inspector").parentElement.scrollTo(0, 0),
);

function control(selection, name, title) {
  const set = (value) => edit(describe(selection, { [name]: value }));
  if (name === "status") return element("label", { className: "check" }, bind(element("input", { name, type: "checkbox" }), (works) => set(works ? "ok" : "off")), title);
  const options = roles.map((role) => element("option", { value: role }, roleName(role)));
  const input = name === "role" ? element("select", { name }, ...options) : element("input", { name, type: TEXTS.includes(name) ? "text" : "number", step: "any" });
  return element("label", {}, title, bind(input, set));
}

view(
  (state) => [shown(), state.selection, state.pending],
  (site, selection) => {
    const feature = selected();
    show("inspector", feature);
    if (!feature) return;
    const [{ layer, index }, values] = [selection, feature.values ?? feature.properties];
    const isOf = (rows) => layer === "sensors" && rows.includes(index);
    const barrier = site.count?.chains.findIndex(isOf) ?? -1;
    const reason = Object.entries(site.count?.left_out ?? {}).find(([, rows]) => isOf(rows))?.[0];
    const standing = reason ? `, not counted: ${reason}` : barrier >= 0 ? `, in barrier ${barrier + 1}` : "";
    write("selected", layer === "sensors" ? `${values.type ?? "Sensor"} ${values.id}${standing}` : roleName(values.role));
    write("remove", selection.corner === undefined ? "Remove" : "Remove the corner");
    const fields = fieldsOf(feature);
    list("properties", Object.entries(fields), ([name]) => `${layer} ${index} ${name}`, ([name, title]) => control({ layer, index }, name, title));
    for (const input of all("#properties [name]")) {
      const value = input.type === "number" ? parseFloat(values[input.name]) : values[input.name];
      fill(input, input.name === "status" ? reason !== "out of service" : Number.isNaN(value) ? "" : value);
    }
    const others = Object.entries(feature.other ?? values).filter(([name, value]) => !(name in fields) && value !== null);
    write("other-properties", others.map(([name, value]) => `${name}: ${value}`).join("; "));
  },
);

view(
  (state) => [state.job],
  (job) => {
    show("job", job);
    if (!job) return;
    const { stage = "Starting", note, done, total } = job.progress ?? {};
    write("stage", `${stage[0].toUpperCase()}${stage.slice(1)}\u2026 ${note ?? ""}`);
    if (total) Object.assign(byId("progress"), { max: total, value: done });
    else byId("progress").removeAttribute("value");
  },
);

const sentence = (text) => element("p", {}, ...withCode(text));
const OUTCOMES = {
  repair: ({ added, barriers, barriers_before: before, range }) => [
    sentence(added ? `Added ${counted(added, "sensor")}${range ? ` of range ${number(range, 2)} m` : ""}: from ${counted(before, "barrier")} to ${barriers}.` : "Nothing needs adding."),
  ],
  plan: ({ sensors, range, barriers, confidence, by_hand: byHand, curve }) => [
    sentence(`Scatter ${counted(sensors, "sensor")} of range ${number(range, 2)} m for ${counted(barriers, "barrier")}, with confidence ${percent(confidence)}. Placed by hand, ${number(byHand)} would do.`),
    chart(curve.map((each) => ({ x: each.sensors, y: each.probability })), {
      title: `The probability of ${counted(barriers, "barrier")}, by the number of sensors`,
      caption: "The chance of success, by sensors scattered",
      ends: [curve[0], curve.at(-1)].map((each) => number(each.sensors)),
    }),
  ],
  design: ({ cost, lower_bound: least, optimal, barriers, bill }) => [
    sentence(`${counted(barriers, "barrier")} for ${number(cost, 2)}. Of the places and headings tried, no choice costs less${optimal ? "" : ` than ${number(least, 2)}`}.`),
    element("ul", { className: "list" }, ...bill.map((item) => element("li", {}, `${number(item.count)} \u00d7 ${item.type}: ${number(item.total, 2)}`))),
  ],
};

view(
  ({ outcome, site, draft }) => [!draft && outcome?.revision === site?.revision ? outcome : null],
  (outcome) => byId("outcome").replaceChildren(...(OUTCOMES[outcome?.command]?.(outcome.result) ?? outcome?.notes.map(sentence) ?? [])),
);

view(
  (state) => [state.reading],
  (reading) => {
    if (!reading) return byId("reading").close();
    write("reading-title", `${reading.files[0].name} could not be opened`);
    byId("reading-error").replaceChildren(...withCode(reading.error));
    if (!byId("reading").open) byId("reading-form").reset();
    Object.assign(byId("reading-form").anew, { checked: reading.anew, disabled: state.view !== "planner" });
    if (!byId("reading").open) byId("reading").showModal();
  },
);

on("reading-form", "submit", ({ target: form }) => {
  const value = (name) => valueOf(form.elements[name]);
  const conditions = ["where", "role", "column"].map((name) => [name, (value(name) ?? "").split(";").map((each) => each.trim()).filter(Boolean)]);
  const reading = { crs: value("crs"), width: value("width"), fov: value("fov"), ...Object.fromEntries(conditions) };
  return open(state.reading.holds, state.reading.files, reading, value("anew"));
});
on("give-up", "click", () => update({ reading: null }));
byId("reading").addEventListener("cancel", () => update({ reading: null }));

for (const name of ["name", "barriers", "range", "radio_range"]) bind(byId(name), (value) => configure({ [name]: value }));
bind(byId("region"), (region) => edit({ action: "region", region: region ?? "" }));
bind(byId("place"), async (place) => {
  const [latitude, longitude] = (place ?? "").split(/[,;\s]+/).filter(Boolean).map(Number);
  await edit({ action: "locate", latitude, longitude });
  map.fit(state.site.frame.bounds);
});
for (const each of all("[data-tool]")) {
  on(each, "click", () => {
    update({ tool: each.dataset.tool, sketch: [], selection: null });
    byId("field").focus({ preventScroll: true });
  });
}
on("type", "change", () => update({ tool: "sensor", sketch: [] }));
for (const each of all("[data-file]")) on(each, "click", () => download(each.dataset.file));
for (const each of all("[data-clear]")) on(each, "click", () => edit({ action: "clear", what: each.dataset.clear }));
for (const input of all("#files input")) onFiles(input.id, (files) => open(input.id.replace("open-", ""), files, {}, false));
for (const way of ["undo", "redo"]) on(way, "click", () => step(way));
for (const command of ["repair", "plan"]) on(command, "click", () => work({ command }));
on("design", "click", () => work({ command: "design", budget: valueOf(byId("budget")) }));
on("budget", "input", () => state.outcome?.command === "design" && update({ outcome: null }));
on("cancel", "click", cancelJob);
on("remove", "click", remove);
on("scatter", "click", () => edit({ action: "scatter", sensors: valueOf(byId("count")) }, () => ({ selection: null })));
on("add-type", "click", () => {
  const { catalogue } = state.site.settings;
  return configure({ catalogue: [...catalogue, { ...catalogue.at(-1), type: `${catalogue.at(-1).type} 2` }] });
});
on("load-latest", "click", () => resolveConflict(false));
on("insist", "click", () => resolveConflict(true));
onFiles("rehearse", (files) => replay({ site: state.site.id }, files));

document.addEventListener("keydown", (event) => {
  const way = { z: event.shiftKey ? "redo" : "undo", y: "redo" }[event.key?.toLowerCase()];
  if (!way || !(event.ctrlKey || event.metaKey) || state.view !== "planner" || !state.site || event.target.isTyping) return;
  event.preventDefault();
  attempt(() => step(way));
});
