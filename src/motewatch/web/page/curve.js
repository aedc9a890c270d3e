// The probability of enough barriers against the number of sensors.

export function drawCurve(svg, plan) {
  const [first, last] = [plan.curve[0].sensors, plan.sensors];
  const across = (sensors) => 42 + (240 * (sensors - first)) / Math.max(1, last - first);
  const down = (probability) => 150 - 135 * probability;
  const shape = (tag, attributes, text = "") => {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.textContent = text;
    return made;
  };
  const points = plan.curve.map((point) => `${across(point.sensors)},${down(point.probability)}`).join(" ");
  const ticks = [first, Math.round((first + last) / 2), last];
  svg.replaceChildren(
    ...[0, 0.5, 1].flatMap((level) => [
      shape("line", { x1: 42, x2: 282, y1: down(level), y2: down(level), stroke: "#c6ced9" }),
      shape("text", { x: 37, y: down(level) + 4, "text-anchor": "end" }, level),
    ]),
    ...ticks.map((sensors) => shape("text", { x: across(sensors), y: 165, "text-anchor": "middle" }, sensors)),
    shape("text", { x: 162, y: 183, "text-anchor": "middle" }, "Sensors scattered"),
    shape("text", { transform: "translate(12 82) rotate(-90)", "text-anchor": "middle" }, `P(k \u2265 ${plan.barriers})`),
    shape("polyline", { points, fill: "none", stroke: "#0072B2", "stroke-width": 2.5 }),
    shape("circle", { cx: across(last), cy: down(plan.probability), r: 4, fill: "#C24E00" }),
  );
  svg.ariaLabel = `The probability of ${plan.barriers} barriers rises to ${plan.probability.toFixed(3)} between ${first} and ${last} sensors.`;
  svg.toggleAttribute("hidden", false);
}
