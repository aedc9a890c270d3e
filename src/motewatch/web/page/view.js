// The picture of a field: what is where on the canvas. It works nothing out about barriers.

const COLOURS = ["#0072B2", "#009E73", "#B87A00", "#B5568C", "#3D93C6", "#6B6B00"];
const colourOf = (barrier) => COLOURS[barrier] ?? `hsl(${(137.5 * barrier) % 360} 60% 36%)`;
const DANGER = "#C24E00";
const MOST_DISCS = 2500;

export class View {
  constructor(canvas) {
    this.canvas = canvas;
    this.centre = [0, 0];
    this.scale = 1; // pixels a metre
    this.metres = [1, 1]; // to a unit of each coordinate
  }

  fit(points, metres, padding) {
    this.metres = metres;
    const spans = [0, 1].map((axis) => {
      const values = points.map((point) => point[axis]);
      const [low, high] = [Math.min(...values), Math.max(...values)];
      this.centre[axis] = (low + high) / 2;
      return (high - low) * metres[axis] + 2 * padding;
    });
    this.scale = Math.min(this.canvas.clientWidth / spans[0], this.canvas.clientHeight / spans[1]);
  }

  toScreen(x, y) {
    return [
      this.canvas.clientWidth / 2 + (x - this.centre[0]) * this.metres[0] * this.scale,
      this.canvas.clientHeight / 2 - (y - this.centre[1]) * this.metres[1] * this.scale,
    ];
  }

  toGround(across, down) {
    return [
      this.centre[0] + (across - this.canvas.clientWidth / 2) / this.scale / this.metres[0],
      this.centre[1] - (down - this.canvas.clientHeight / 2) / this.scale / this.metres[1],
    ];
  }

  pan(across, down) {
    this.centre = this.toGround(this.canvas.clientWidth / 2 - across, this.canvas.clientHeight / 2 - down);
  }

  zoom(factor, across = this.canvas.clientWidth / 2, down = this.canvas.clientHeight / 2) {
    const anchor = this.toGround(across, down);
    this.scale = Math.min(1e5, Math.max(1e-5, this.scale * factor));
    const [movedAcross, movedDown] = this.toScreen(...anchor);
    this.pan(across - movedAcross, down - movedDown);
  }

  draw({ ground, sensors, audit, selected }) {
    const { canvas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    const pixels = [width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
    const pen = canvas.getContext("2d");
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.fillStyle = "#eef1f5";
    pen.fillRect(0, 0, width, height);

    const trace = (points) => points.forEach((point, index) => (index ? pen.lineTo(...point) : pen.moveTo(...point)));
    const stroke = (points, colour, thickness, dashes = []) => {
      pen.beginPath();
      trace(points);
      Object.assign(pen, { strokeStyle: colour, lineWidth: thickness, lineJoin: "round" });
      pen.setLineDash(dashes);
      pen.stroke();
    };
    const rings = ground.outline.map((ring) => ring.map((point) => this.toScreen(...point)));
    pen.beginPath();
    rings.forEach(trace);
    pen.fillStyle = "#fff";
    pen.fill("evenodd");

    const marks = new Map(sensors.map((sensor) => [sensor.id, { sensor, at: this.toScreen(sensor.x, sensor.y), colour: "#8a94a3" }]));
    const chains = (audit?.paths ?? []).map((path) => path.map((id) => marks.get(id)).filter(Boolean));
    chains.forEach((chain, number) => chain.forEach((mark) => (mark.colour = colourOf(number))));
    const isVisible = ([across, down], margin) => across > -margin && across < width + margin && down > -margin && down < height + margin;
    const visible = [...marks.values()].filter(({ sensor, at }) => isVisible(at, sensor.range * this.scale));
    const isCrowded = visible.length > MOST_DISCS;
    pen.globalAlpha = Math.max(0.025, 0.3 / Math.max(2, chains.length));
    for (const { sensor, at, colour } of isCrowded ? [] : visible) {
      pen.beginPath();
      pen.arc(...at, sensor.range * this.scale, 0, 2 * Math.PI);
      pen.fillStyle = colour;
      pen.fill();
    }
    pen.globalAlpha = 1;
    rings.forEach((ring) => stroke(ring, "#1c2430", 1));
    chains.forEach((chain, number) => {
      const points = chain.map((mark) => mark.at);
      stroke(ground.closed ? [...points, points[0] ?? [0, 0]] : points, colourOf(number), isCrowded ? 0.7 : 2);
    });
    const dot = isCrowded ? 0.7 : this.scale * (sensors[0]?.range ?? 0) < 14 ? 1.6 : 3.5;
    for (const { sensor, at, colour } of visible) {
      pen.fillStyle = sensor.added ? "#000" : colour;
      const size = sensor.added ? 5 : dot;
      if (sensor.added || dot < 2) pen.fillRect(at[0] - size, at[1] - size, 2 * size, 2 * size);
      else {
        pen.beginPath();
        pen.arc(...at, size, 0, 2 * Math.PI);
        pen.fill();
      }
    }

    Object.assign(pen, { textAlign: "center", textBaseline: "middle", font: "bold 12px system-ui", lineWidth: 4, strokeStyle: "#fff" });
    pen.setLineDash([]);
    const write = (text, across, down, colour) => {
      pen.fillStyle = colour;
      pen.strokeText(text, across, down);
      pen.fillText(text, across, down);
    };
    chains.slice(0, 40).forEach((chain, number) => {
      const shown = chain.filter((mark) => isVisible(mark.at, -14));
      // Each label sits on a different link, so that they do not pile up at the start.
      const mark = shown[number % Math.max(1, shown.length)];
      if (mark) write(number + 1, mark.at[0], mark.at[1] - 11, mark.colour);
    });
    pen.font = "bold 22px system-ui";
    for (const id of audit?.breach.sensors ?? []) if (marks.has(id)) write("\u00d7", ...marks.get(id).at, DANGER);
    if (audit) stroke(audit.breach.path.map((point) => this.toScreen(...point)), DANGER, 3.5, [8, 5]);
    if (marks.has(selected)) {
      const { sensor, at } = marks.get(selected);
      pen.setLineDash([]);
      Object.assign(pen, { strokeStyle: "#000", lineWidth: 1.5 });
      for (const radius of [8, sensor.range * this.scale]) {
        pen.beginPath();
        pen.arc(...at, radius, 0, 2 * Math.PI);
        pen.stroke();
      }
    }

    const metres = 10 ** Math.floor(Math.log10(160 / this.scale));
    stroke([[12, height - 12], [12 + metres * this.scale, height - 12]], "#1c2430", 3);
    Object.assign(pen, { textAlign: "left", font: "12px system-ui", fillStyle: "#1c2430" });
    pen.fillText(`${Number(metres.toPrecision(1))} m`, 12, height - 24);
  }
}
