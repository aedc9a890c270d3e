// The planner's state and controls. Every count comes from the server.

import { drawCurve } from "./curve.js";
import { byId, call, chosenFile, counted, element, on, request, showError } from "./shared.js";
import { View } from "./view.js";

const canvas = byId("field");
const view = new View(canvas);
const MOST_UNDOS = 200;
const GRIP = 12; // pixels

// Sensors are never changed in place, so an undo step is just the state as it was.
let state = { region: null, ground: null, sensors: [] };
let audit = null;
let selected = null;
let estimate = null;
let regionFile = null;
let scatters = 0;
const undos = [];

const range = () => byId("range").valueAsNumber;
const chosenRegion = () => (regionFile?.name === byId("region").value ? regionFile.shape : byId("region").value);
const selectedSensor = () => state.sensors.find((sensor) => sensor.id === selected);

function layout() {
  const column = (name) => state.sensors.map((sensor) => sensor[name]);
  const [x, y] = state.ground.axes;
  return { id: column("id"), [x]: column("x"), [y]: column("y"), range: column("range") };
}

function draw() {
  if (!state.ground || !canvas.clientWidth) return;
  view.draw({ ...state, audit, selected });
  const sensor = selectedSensor();
  const barrier = sensor ? (audit?.paths.findIndex((path) => path.includes(selected)) ?? -1) : -1;
  const role = barrier >= 0 ? `in barrier ${barrier + 1}` : "spare";
  byId("selected").textContent = sensor ? `Sensor ${sensor.id} at (${sensor.x}, ${sensor.y}), ${role}.` : "No sensor is picked.";
  byId("knock-out").disabled = !sensor;
  byId("undo").disabled = !undos.length;
}

function describe() {
  const count = audit.exact ? counted(audit.barriers, "barrier") : `${audit.barriers} to ${audit.upper_bound} barriers`;
  const seen = audit.sensing_barriers;
  const crossing = seen ? `The weakest crossing is seen by ${seen}.` : "An intruder can cross unseen.";
  const published = estimate?.published_estimate != null && estimate.sensors === audit.sensors;
  const beside = published ? ` The papers' published estimate is ${estimate.published_estimate}.` : "";
  const rest = `${audit.exact ? " exactly" : ""}, among ${counted(audit.sensors, "sensor")}. ${crossing}${beside}`;
  byId("verdict").replaceChildren(element("b", {}, count), rest);
}

// One audit at a time: changes made meanwhile share the next.
let auditing = false;
async function recount() {
  if (auditing) return;
  auditing = true;
  try {
    for (let asked = null; asked !== state; ) {
      asked = state;
      audit = await call("audit", { region: asked.region, layout: layout(), range: range() });
      if (asked.ground !== state.ground) continue;
      describe();
      draw();
      canvas.dispatchEvent(new Event("audited"));
    }
  } catch (error) {
    audit = null;
    byId("verdict").textContent = "This layout could not be counted.";
    draw();
    showError(error);
  } finally {
    auditing = false;
  }
}

function change(parts, undoable = true) {
  if (undoable && state.ground) undos.push(state);
  undos.splice(0, undos.length - MOST_UNDOS);
  const before = state;
  state = { ...state, ...parts };
  if (state.ground !== before.ground) {
    audit = estimate = null;
    byId("outcome").textContent = "";
    byId("curve").toggleAttribute("hidden", true);
    fit();
  }
  recount();
}

function fit() {
  view.fit(state.ground.outline[0], state.ground.metres_per_unit, state.sensors[0]?.range ?? range());
  draw();
}

function place(x, y) {
  const digits = state.ground.axes[0] === "x" ? 2 : 7;
  return { x: Number(x.toFixed(digits)), y: Number(y.toFixed(digits)) };
}

function move(point, undoable) {
  const sensors = state.sensors.map((sensor) => (sensor.id === selected ? { ...sensor, ...place(...point) } : sensor));
  change({ sensors }, undoable);
}

function add(point = view.centre) {
  const taken = new Set(state.sensors.map((sensor) => sensor.id));
  let number = taken.size + 1;
  while (taken.has(String(number))) number++;
  selected = String(number);
  change({ sensors: [...state.sensors, { id: selected, ...place(...point), range: range() }] });
}

function knockOut() {
  if (selectedSensor()) change({ sensors: state.sensors.filter((sensor) => sensor.id !== selected) });
}

function undo() {
  if (undos.length) change(undos.pop(), false);
}

function pick(step) {
  const ordered = [...state.sensors].sort((first, second) => first.x - second.x);
  const sensor = ordered.at((ordered.findIndex(({ id }) => id === selected) + step) % ordered.length);
  if (!sensor) return;
  selected = sensor.id;
  const [across, down] = view.toScreen(sensor.x, sensor.y);
  if (across < 0 || across > canvas.clientWidth || down < 0 || down > canvas.clientHeight) view.centre = [sensor.x, sensor.y];
}

function nudge(across, down) {
  const sensor = selectedSensor();
  if (!sensor) return view.pan(-10 * across, -10 * down);
  const [x, y] = view.toScreen(sensor.x, sensor.y);
  move(view.toGround(x + across, y + down), true);
}

async function open(path, options) {
  const region = chosenRegion();
  const [ground, columns] = await Promise.all([call("region", { region }), call(path, { region, ...options })]);
  const [x, y] = ground.axes.map((axis) => columns[axis]);
  const sensors = columns.id.map((id, row) => ({ id: String(id), x: x[row], y: y[row], range: columns.range?.[row] ?? range() }));
  selected = null;
  change({ region, ground, sensors });
  if (sensors.length && sensors.every((sensor) => sensor.range === sensors[0].range)) {
    estimate = await call("simulate", { region, sensors: sensors.length, range: sensors[0].range, trials: 1 });
    if (audit) describe();
  }
}

const scatter = () => open("scatter", { sensors: byId("count").valueAsNumber, seed: scatters++ });

async function repair(barriers) {
  const asked = state;
  const result = await call("repair", { region: state.region, layout: layout(), range: range(), barriers });
  if (asked !== state) throw new Error("The layout changed during the repair. Ask again.");
  const added = result.sensors.map(({ id, position: [x, y] }) => ({ id, x, y, range: result.range, added: true }));
  if (added.length) change({ sensors: [...state.sensors, ...added] });
  return `Added ${counted(result.added, "sensor")}, the fewest ${result.fewest ? "possible" : "found"}, for ${counted(result.barriers, "barrier")}.`;
}

async function plan(barriers) {
  const field = { region: state.region, range: range() };
  const result = await call("plan", { ...field, barriers });
  const typical = await call("simulate", { ...field, sensors: result.sensors, trials: 200 });
  drawCurve(byId("curve"), result);
  const published = typical.published_estimate === null ? "" : `; the published estimate is ${typical.published_estimate}`;
  return (
    `Scatter ${counted(result.sensors, "sensor")} for ${counted(barriers, "barrier")} with 99% confidence, or place ` +
    `${result.by_hand} by hand. That many scattered give ${typical.mean.toFixed(1)} barriers on average${published}.`
  );
}

function save(blob, download) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

let drag = null;
canvas.addEventListener("pointerdown", (event) => {
  let nearest = GRIP;
  selected = null;
  for (const sensor of state.sensors) {
    const [across, down] = view.toScreen(sensor.x, sensor.y);
    const distance = Math.hypot(across - event.offsetX, down - event.offsetY);
    if (distance < nearest) [nearest, selected] = [distance, sensor.id];
  }
  drag = { across: event.offsetX, down: event.offsetY, moved: false };
  canvas.setPointerCapture(event.pointerId);
  draw();
});
canvas.addEventListener("pointermove", (event) => {
  if (!drag) return;
  const [across, down] = [event.offsetX - drag.across, event.offsetY - drag.down];
  if (!drag.moved && Math.hypot(across, down) < 3) return;
  if (selected === null) view.pan(across, down);
  else move(view.toGround(event.offsetX, event.offsetY), !drag.moved);
  drag = { across: event.offsetX, down: event.offsetY, moved: true };
  if (selected === null || state.sensors.length > 3000) draw(); // otherwise the new count brings the new picture
});
for (const type of ["pointerup", "pointercancel"]) canvas.addEventListener(type, () => (drag = null));
canvas.addEventListener("dblclick", (event) => add(view.toGround(event.offsetX, event.offsetY)));
canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  view.zoom(1.002 ** -event.deltaY, event.offsetX, event.offsetY);
  draw();
});

const KEYS = {
  n: () => pick(1),
  p: () => pick(-1),
  a: () => add(),
  z: undo,
  delete: knockOut,
  backspace: knockOut,
  escape: () => (selected = null),
  "+": () => view.zoom(1.5),
  "=": () => view.zoom(1.5),
  "-": () => view.zoom(1 / 1.5),
  arrowleft: () => nudge(-6, 0),
  arrowright: () => nudge(6, 0),
  arrowup: () => nudge(0, -6),
  arrowdown: () => nudge(0, 6),
};
canvas.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (!KEYS[key] || ((event.ctrlKey || event.metaKey || event.altKey) && key !== "z")) return;
  event.preventDefault();
  KEYS[key]();
  draw();
});

const BUTTONS = {
  add: KEYS.a,
  "knock-out": knockOut,
  undo,
  "zoom-in": KEYS["+"],
  "zoom-out": KEYS["-"],
  fit,
  "find-breach": () => audit && view.fit(audit.breach.path, state.ground.metres_per_unit, 2 * range()),
  "save-layout": async () => save(await (await request("layout/csv", { rows: layout() })).blob(), "layout.csv"),
  "save-picture": () => canvas.toBlob((blob) => save(blob, "field.png")),
};
for (const [id, action] of Object.entries(BUTTONS)) {
  on(id, "click", async () => {
    await action();
    draw();
  });
}
on("scatter", "submit", scatter);
on("layout-file", "change", async (event) => open("layout", { ...(await chosenFile(event.target)), range: range() }));
on("region-file", "change", async (event) => {
  const [file] = event.target.files;
  regionFile = { name: file.name, shape: JSON.parse(await file.text()) };
  byId("region").value = file.name;
  await scatter();
});
on("goal", "submit", async (event) => {
  byId("outcome").textContent = "Working...";
  let outcome = "";
  try {
    outcome = await (event.submitter?.id === "plan" ? plan : repair)(byId("barriers").valueAsNumber);
  } finally {
    byId("outcome").textContent = outcome;
  }
});
new ResizeObserver(draw).observe(canvas);

export async function showPlanner() {
  if (!state.ground) await scatter();
}
