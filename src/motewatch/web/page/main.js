import { showMonitor } from "./monitor.js";
import { showPlanner } from "./planner.js";
import { byId, on, showError } from "./shared.js";

function route() {
  const view = location.hash === "#monitor" ? "monitor" : "planner";
  for (const link of document.querySelectorAll("nav a")) {
    const isShown = link.hash === `#${view}`;
    link.ariaCurrent = isShown ? "page" : null;
    byId(link.hash.slice(1)).hidden = !isShown;
  }
  showError(null);
  scrollTo(0, 0);
  (view === "monitor" ? showMonitor() : showPlanner()).catch(showError);
}

on("sign-in", "submit", () => {
  sessionStorage.token = byId("token").value;
  byId("sign-in").hidden = true;
  route();
});
addEventListener("hashchange", route);
route();
