// All that changes the open site. Changes go to the server one at a time, each naming the revision that it follows.

import { call, encoded, pause, post, request } from "./api.js";
import { saveAs } from "./dom.js";
import { state, update } from "./store.js";

const JOB_POLL = 250; // milliseconds
let line = Promise.resolve();
let failures = 0;
let nextDraft = null;

const route = (part) => `sites/${state.site.id}/${part}`;
export const shown = () => state.draft ?? state.site;
export const featuresOf = (site, layer) => (layer === "sensors" ? site.sensors : site.ground.features);
export const selected = (site = shown(), selection = state.selection) => site && selection && featuresOf(site, selection.layer)[selection.index];

// What waited behind a change that failed is dropped: it was meant for a site that never came to be.
function inTurn(action) {
  const [before, id] = [failures, state.site.id];
  update({ pending: state.pending + 1 });
  const turn = line.then(async () => {
    try {
      if (failures === before && state.site?.id === id) return await action();
    } catch (error) {
      failures += 1;
      update({ draft: null });
      if (error.status !== 409) throw error;
      update({ conflict: { action: action.repeatable ? action : null } });
    } finally {
      update({ pending: state.pending - 1 });
    }
  });
  line = turn.catch(() => {});
  return turn;
}

function merged(site, answer) {
  const sensors = (site?.sensors ?? []).slice(0, answer.sensors.length);
  for (const [row, sensor] of answer.sensors.changed) sensors[row] = sensor;
  return { ...site, ...answer, sensors, ground: answer.ground ?? site.ground };
}

function take(site, changes = {}) {
  const before = state.site?.id === site.id ? state.site : null;
  if (state.job && state.job.revision !== site.revision) cancelJob();
  update({ site, draft: null, conflict: null, ...changes });
  if (!selected(site)) update({ selection: null });
  if (site.count && !site.findings) addFindings(site);
  if (JSON.stringify(before?.background ?? null) !== JSON.stringify(site.background)) loadPicture(site);
}

async function addFindings({ id, revision }) {
  const isCurrent = () => state.site?.id === id && state.site.revision === revision;
  await pause(150); // not while a key is held down
  if (!isCurrent() || state.draft) return;
  const findings = await post(route("findings"), { revision }).catch((error) => ({ error: error.message }));
  if (isCurrent()) update({ site: { ...state.site, findings } });
}

async function loadPicture({ id, background }) {
  update({ picture: null });
  if (!background) return;
  try {
    const image = await createImageBitmap(await (await request(`sites/${id}/background`)).blob());
    if (JSON.stringify(state.site?.background) === JSON.stringify(background)) update({ picture: { image, bounds: background.bounds } });
  } catch {
    update({ error: "The background could not be shown." });
  }
}

export async function load(id, changes = {}) {
  const site = merged({ id }, await call(`sites/${id}`));
  if (location.hash === `#planner/${id}`) take(site, { selection: null, ...changes });
}

async function send(part, body, changes = () => ({})) {
  const before = state.site;
  const answer = await post(route(part), { revision: before.revision, ...body });
  if (state.site?.id === before.id) take(merged(before, answer), changes(answer));
}

// `change` may be a function, for an edit that depends on those before it.
export function edit(change, changes) {
  const action = () => send("edit", { edit: change instanceof Function ? change() : change }, changes);
  // An edit that names a feature by its position might meet another one in the other tab's site.
  action.repeatable = !(change instanceof Function || "index" in change);
  return inTurn(action);
}

export const step = (way) => inTurn(() => send(way, {}, () => ({ selection: null })));

// Only the latest of a drag's positions is counted.
export function draft(change) {
  const isWaiting = nextDraft !== null;
  nextDraft = change;
  if (isWaiting) return;
  return inTurn(async () => {
    const [site, edit] = [state.site, nextDraft];
    nextDraft = null;
    const answer = await post(route("edit"), { revision: site.revision, edit, draft: true });
    if (state.site?.id === site.id) update({ draft: merged(site, answer) });
  }).finally(() => state.pending || (nextDraft = null));
}

export const dropDraft = () => inTurn(() => take(state.site));

export async function resolveConflict(insist) {
  const { action } = state.conflict;
  await load(state.site.id);
  if (insist) await inTurn(action);
}

// When the server cannot read a file, the user is asked how to.
export async function open(holds, files, reading = {}, anew = !state.site) {
  const upload = { holds, files: await encoded(files), reading };
  const isSavedSite = holds === "site" && /"motewatch"\s*:\s*\{/.test(await files[0].slice(0, 20_000).text());
  try {
    if (anew || isSavedSite) await create({ upload });
    else await inTurn(() => send("open", { upload }, ({ revision, notes }) => ({ selection: null, outcome: { revision, notes, opened: true } })));
    update({ reading: null });
  } catch (error) {
    if (error.status !== 422) throw error;
    update({ reading: { holds, files, anew, error: error.message } });
  }
}

export async function create(body) {
  const { id, revision, notes } = await post("sites", body);
  update({ outcome: { revision, notes } });
  location.hash = `planner/${id}`;
}

export const download = (name) =>
  inTurn(async () => {
    const response = await request(route(`files/${name}`), { body: { revision: state.site.revision } });
    saveAs(`${state.site.settings.name} ${name}`, await response.blob());
  });

export async function work(options) {
  let job = await inTurn(() => post(route("jobs"), { revision: state.site.revision, work: options }));
  if (!job) return;
  const [{ id }, site] = [job, state.site.id];
  update({ job, outcome: null });
  try {
    while (job.state === "running") {
      await pause(JOB_POLL);
      job = await call(`jobs/${id}`);
      if (state.job?.id !== id) return;
      if (job.state === "running") update({ job });
    }
    if (job.error) throw new Error(job.error);
    update({ job: null });
    if (job.state === "done") await inTurn(() => load(site, { outcome: job }));
  } finally {
    if (state.job?.id === id) update({ job: null });
  }
}

// A job may have ended just before it was cancelled, and then its work is in the site.
export async function cancelJob() {
  const [{ id }, site] = [state.job, state.site];
  update({ job: null });
  const job = await call(`jobs/${id}`, { method: "DELETE" }).catch(() => null);
  if (job?.state === "done" && state.site?.revision === site.revision) await inTurn(() => load(site.id, { outcome: job }));
}
