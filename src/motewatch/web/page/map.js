// A canvas that pans and zooms, with its background and its scale.

import { button, element, number } from "./dom.js";
import { paint } from "./paint.js";
import { state } from "./store.js";

const WORLD = 2 * Math.PI * 6378137; // Web Mercator's width
const [TILE, DEEPEST, MOST_TILES] = [256, 19, 400];
const SLOP = 4; // pixels that a click may wander
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export class MapView {
  centre = [0, 0];
  scale = 1; // pixels to a unit of the map
  scene = null;
  pointer = null; // where it hovers, on the map
  #tiles = new Map();
  #fingers = new Map();
  #gesture = null;
  #isDue = false;
  #fitted = null; // the bounds that fill the canvas, until the user looks elsewhere

  // `grab(point)` may return a drag's {move, drop, cancel}; `click(point, event)` and `key(event, arrow)` are optional too.
  constructor(canvas, handlers) {
    Object.assign(this, { canvas, handlers, context: canvas.getContext("2d", { alpha: false }) });
    canvas.map = this;
    canvas.after(
      element(
        "div",
        { className: "zoom" },
        button({ ariaLabel: "Zoom in" }, () => this.zoom(1.5), "+"),
        button({ ariaLabel: "Zoom out" }, () => this.zoom(1 / 1.5), "\u2212"),
        button({ title: "Show the whole site" }, () => this.fit(this.scene.site.frame.bounds), "Fit"),
      ),
    );
    new ResizeObserver(() => (this.#fitted ? this.fit(this.#fitted) : this.redraw())).observe(canvas);
    for (const type of ["focus", "blur"]) canvas.addEventListener(type, () => this.redraw());
    canvas.addEventListener("pointerdown", (event) => this.#down(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    for (const type of ["pointerup", "pointercancel"]) canvas.addEventListener(type, (event) => this.#up(event));
    canvas.addEventListener("keydown", (event) => this.#key(event));
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  get size() {
    return [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  toScreen([x, y], [width, height] = this.size) {
    return [width / 2 + (x - this.centre[0]) * this.scale, height / 2 - (y - this.centre[1]) * this.scale];
  }

  toMap([x, y]) {
    const [width, height] = this.size;
    return [this.centre[0] + (x - width / 2) / this.scale, this.centre[1] - (y - height / 2) / this.scale];
  }

  show(scene) {
    this.scene = scene;
    this.redraw();
  }

  fit(bounds) {
    const [[west, south, east, north], [width, height]] = [bounds, this.size];
    this.centre = [(west + east) / 2, (south + north) / 2];
    this.scale = 0.88 * Math.min((width || 1) / Math.max(east - west, 20), (height || 1) / Math.max(north - south, 20));
    this.#fitted = bounds;
    this.redraw();
  }

  look(centre, scale = this.scale) {
    Object.assign(this, { centre, scale });
    this.#fitted = null;
    this.redraw();
  }

  // Bring a point into view, if it is not.
  reveal(point) {
    if (this.toScreen(point).some((pixel, axis) => pixel < 20 || pixel > this.size[axis] - 20)) this.look(point);
  }

  zoom(factor, about = this.centre) {
    const scale = Math.min(500, Math.max(1e-5, this.scale * factor));
    this.look(about.map((value, axis) => value + ((this.centre[axis] - value) * this.scale) / scale), scale);
  }

  redraw() {
    if (!this.#isDue) requestAnimationFrame(() => this.#draw());
    this.#isDue = true;
  }

  #draw() {
    this.#isDue = false;
    const { canvas, context, scene } = this;
    const [width, height] = this.size;
    if (!scene || !width) return;
    const pixels = [width, height].map((side) => Math.round(side * devicePixelRatio));
    if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.fillStyle = "#eef1f4";
    context.fillRect(0, 0, width, height);
    const tiles = scene.site.frame.on_earth && state.server?.tiles;
    if (tiles) this.#drawTiles(tiles);
    if (scene.picture) this.#drawImage(scene.picture.image, scene.picture.bounds);
    paint(this, { ...scene, hasBackground: Boolean(tiles || scene.picture) });
    this.#drawScale(tiles ? `Tiles: ${tiles.split("/")[2]}` : "");
    canvas.dispatchEvent(new CustomEvent("painted", { detail: scene }));
  }

  #drawImage(image, [west, south, east, north]) {
    const [[left, top], [right, bottom]] = [this.toScreen([west, north]), this.toScreen([east, south])].map((point) => point.map(Math.round));
    this.context.drawImage(image, left, top, right - left, bottom - top);
  }

  #drawTiles(template) {
    const z = Math.max(0, Math.min(DEEPEST, Math.round(Math.log2((this.scale * WORLD) / TILE))));
    const side = WORLD / 2 ** z;
    const tileOf = ([x, y]) => [x + WORLD / 2, WORLD / 2 - y].map((value) => Math.max(0, Math.min(2 ** z - 1, Math.floor(value / side))));
    const [first, last] = [tileOf(this.toMap([0, 0])), tileOf(this.toMap(this.size))];
    for (let x = first[0]; x <= last[0]; x++) {
      for (let y = first[1]; y <= last[1]; y++) {
        const src = template.replace(/\{([xyz])\}/g, (_, name) => ({ x, y, z })[name]);
        const image = this.#tiles.get(src) ?? element("img", { src, onload: () => this.redraw() });
        this.#tiles.delete(src);
        this.#tiles.set(src, image);
        if (this.#tiles.size > MOST_TILES) this.#tiles.delete(this.#tiles.keys().next().value);
        const [west, north] = [x * side - WORLD / 2, WORLD / 2 - y * side];
        if (image.naturalWidth) this.#drawImage(image, [west, north - side, west + side, north]);
      }
    }
  }

  #drawScale(credit) {
    const [{ context }, { frame }, [width, height]] = [this, this.scene.site, this.size];
    const most = (120 * frame.metres) / this.scale;
    const metres = [5, 2, 1].map((digit) => digit * 10 ** Math.floor(Math.log10(most))).find((length) => length <= most);
    const length = (metres * this.scale) / frame.metres;
    Object.assign(context, { font: "12px system-ui, sans-serif", textBaseline: "alphabetic", textAlign: "left", lineWidth: 1.5 });
    const words = credit || `${frame.system}; north is up`;
    const room = context.measureText(words).width + 12;
    context.fillStyle = "#ffffffd9";
    context.fillRect(6, height - 30, length + 12, 24);
    context.fillRect(width - room, height - 18, room, 18);
    context.fillStyle = context.strokeStyle = "#17222e";
    context.stroke(new Path2D(`M12 ${height - 16}v6h${length}v-6`));
    context.fillText(metres < 1000 ? `${number(metres, 3)} m` : `${number(metres / 1000)} km`, 17, height - 15);
    context.fillText(words, width - room + 6, height - 5);
  }

  #down(event) {
    if (!this.scene || event.button) return;
    const pixel = [event.offsetX, event.offsetY];
    this.canvas.focus({ preventScroll: true });
    this.#fitted = null; // so that nothing moves under the pointer
    this.canvas.setPointerCapture(event.pointerId);
    this.#fingers.set(event.pointerId, pixel);
    if (this.#gesture?.moved) this.#gesture.drag?.cancel();
    const pinching = this.#fingers.size > 1;
    this.#gesture = { from: pixel, moved: pinching, drag: pinching ? null : this.handlers.grab?.(this.toMap(pixel)) };
  }

  #move(event) {
    const [pixel, last, gesture] = [[event.offsetX, event.offsetY], this.#fingers.get(event.pointerId), this.#gesture];
    const apart = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]);
    this.pointer = this.toMap(pixel);
    if (this.scene?.sketch?.length) this.redraw();
    if (!last || !gesture || !(gesture.moved ||= apart(pixel, gesture.from) > SLOP)) return;
    this.#fingers.set(event.pointerId, pixel);
    const other = [...this.#fingers].find(([id]) => id !== event.pointerId)?.[1];
    if (gesture.drag) gesture.drag.move(this.pointer);
    else if (other) this.zoom(apart(pixel, other) / (apart(last, other) || 1), this.toMap(other));
    else this.look(this.toMap(this.size.map((side, axis) => side / 2 + last[axis] - pixel[axis])));
  }

  #up(event) {
    const [gesture, point] = [this.#gesture, this.toMap([event.offsetX, event.offsetY])];
    if (!this.#fingers.delete(event.pointerId) || this.#fingers.size) return;
    this.#gesture = null;
    if (event.type === "pointercancel") gesture.drag?.cancel();
    else if (gesture.moved) gesture.drag?.drop(point);
    else this.handlers.click?.(point);
  }

  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    this.zoom(2 ** (-pixels / 400), this.toMap([event.offsetX, event.offsetY]));
  }

  #key(event) {
    if (!this.scene || event.ctrlKey || event.metaKey) return;
    const [arrow, factor] = [ARROWS[event.key], { "+": 1.5, "=": 1.5, "-": 1 / 1.5 }[event.key]];
    this.pointer = null;
    if (!this.handlers.key?.(event, arrow)) {
      if (factor) this.zoom(factor);
      else if (arrow) this.look(this.centre.map((value, axis) => value + (arrow[axis] * (event.shiftKey ? 100 : 20)) / this.scale));
      else return;
    }
    event.preventDefault();
  }
}
