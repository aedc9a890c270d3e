// The page's one state. Every view is a function of it, and is drawn again when it changes.

export const state = {
  view: null, // sites, planner or monitor
  server: null, // what the server offers
  locked: null, // "needed" or "wrong", while the token is
  lost: null, // since when the server has not answered
  error: null,
  pending: 0, // changes that are waiting or on their way
  saved: null, // the list of sites
  reading: null, // a file that could not be opened, and why

  site: null, // as the server counted it, with its id and revision
  draft: null, // the same during a drag: counted, but not saved
  picture: null, // the site's background
  conflict: null, // the change that was refused because the site had moved on
  tool: "select",
  sketch: [], // the corners of a shape that is being drawn
  selection: null, // layer, index and perhaps corner
  job: null,
  outcome: null, // of a job or an opened file; it is shown only while its revision is the site's

  feed: null, // the id of what the monitor shows
  scene: null, // that feed's site
  status: null, // its health, which is never frozen
  live: null, // its nodes, perimeter and incidents
  query: null,
  frozen: null, // since when
  node: null, // the chosen node's name
  history: null,
  measurement: null,
};

const views = [];
let isDue = false;

// `draw` runs whenever one of the values that `inputs` picks from the state has changed.
export function view(inputs, draw) {
  views.push({ inputs, draw, last: null });
}

export function update(changes) {
  Object.assign(state, changes);
  if (!isDue) queueMicrotask(drawViews);
  isDue = true;
}

function drawViews() {
  isDue = false;
  for (const each of views) {
    const now = each.inputs(state);
    if (each.last?.every((value, place) => value === now[place])) continue;
    each.last = now;
    each.draw(...now);
  }
}

// For what a user starts: the last error goes, and a new one is shown.
export async function attempt(action) {
  update({ error: null });
  try {
    return await action();
  } catch (error) {
    if (error.status !== 401) update({ error: error.message });
  }
}
