// What the charts share: sharp canvases, and axes.

export const INK = "#e8ebef";
export const FAINT = "#9aa4b1";
const GRID = "#333b46";

/** Size a canvas to its box and the screen, clear it, and give a context in CSS pixels. */
export function prepare(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const [across, down] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  return { pen, width, height };
}

export function onResize(element, draw, signal) {
  const observer = new ResizeObserver(draw);
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}

/** A function from values to pixels, which also knows its range and its inverse. */
export function scale([low, high], [first, last]) {
  const factor = (last - first) / (high - low || 1);
  const invert = (pixel) => low + (pixel - first) / factor;
  return Object.assign((value) => first + (value - low) * factor, { low, high, first, last, factor, invert });
}

export function axes(pen, x, y) {
  const [top, bottom] = [y.first, y.last].sort((a, b) => a - b);
  Object.assign(pen, { fillStyle: FAINT, strokeStyle: GRID, lineWidth: 1, textAlign: "center" });
  for (const [value, text] of ticks(x, 110)) {
    line(pen, [[x(value), top], [x(value), bottom + 4]]);
    pen.fillText(text, x(value), bottom + 17);
  }
  pen.textAlign = "right";
  for (const [value, text] of ticks(y, 36)) {
    line(pen, [[x.first - 4, y(value)], [x.last, y(value)]]);
    pen.fillText(text, x.first - 7, y(value) + 4);
  }
  pen.textAlign = "left";
}

export function line(pen, points) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  pen.stroke();
}

/** Text on a dark plate, kept inside `width`. */
export function tag(pen, text, left, top, colour, width = Infinity) {
  const length = pen.measureText(text).width + 8;
  left = Math.max(0, Math.min(left, width - length));
  pen.fillStyle = "#0d1014d9";
  pen.fillRect(left, top, length, 17);
  pen.fillStyle = colour;
  pen.fillText(text, left + 4, top + 13);
}

function ticks({ low, high, factor }, spacing) {
  const rough = spacing / Math.abs(factor);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => power * multiple >= rough);
  const found = [];
  for (let n = Math.ceil(low / step); n * step <= high && found.length < 100; n++) {
    found.push([n * step, (n * step || 0).toLocaleString("en", { maximumFractionDigits: 4 })]);
  }
  return found;
}
