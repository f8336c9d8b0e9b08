// Draws `surface` far faces first on a 2D canvas, so that it needs neither WebGL nor a library.
const canvas = document.getElementById("view"), pen = canvas.getContext("2d");
const menu = document.getElementById("field");
surface.fields.forEach((field, i) => menu.add(new Option(field.name + (field.unit && ` (${field.unit})`), i)));
const outline = new Map();
surface.outlined.forEach((face, i) => outline.set(face, [...outline.get(face) ?? [], surface.outline[i]]));
const anchors = surface.colours.map(hex => [1, 3, 5].map(i => parseInt(hex.slice(i, i + 2), 16)));
const pressed = new Map();  // where each pointer that is down was last
let axes, zoom, centre, pointed, points, order, queued = false;

function colour(share) {
  const place = Math.min(0.9999, Math.max(0, share)) * (anchors.length - 1), i = Math.floor(place);
  return anchors[i].map((c, k) => c + (place - i) * (anchors[i + 1][k] - c));
}

function project([x, y, z]) {
  const [u, v, w] = axes.map(axis => axis[0] * x + axis[1] * y + axis[2] * z);
  const scale = 0.47e-4 * canvas.height * zoom;
  return [centre[0] + scale * u, centre[1] - scale * v, scale * w];
}

function drawScale(field) {
  document.getElementById("scale").style.background = `linear-gradient(to right, ${surface.colours})`;
  const labels = field.labels.map(tick => Object.assign(document.createElement("span"), {textContent: tick}));
  document.getElementById("ticks").replaceChildren(...labels);
}

// The nearest face under the pointer is the last drawn whose edges cross a ray from it an odd number of times.
function read() {
  const [x, y] = pointed;
  const f = order.findLast(f => surface.faces[f].filter((i, k, face) => {
    const [a, b] = [points[i], points[face.at(k - 1)]];
    return a[1] > y != b[1] > y && x < a[0] + (b[0] - a[0]) * (y - a[1]) / (b[1] - a[1]);
  }).length % 2);
  const field = surface.fields[menu.value];
  document.getElementById("reading").value = f === undefined || field.values[f] === null ? "" :
    `${Number((field.values[f] * field.step).toPrecision(3))} ${field.unit} at ${surface.distance[f]} mm, ${surface.angle[f]}°`;
}

function draw() {
  queued = false;
  const field = surface.fields[menu.value], [low, high] = field.limits;
  points = surface.points.map(project);
  const depth = surface.faces.map(face => face.reduce((sum, i) => sum + points[i][2], 0));
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.lineJoin = "round";
  pen.lineWidth = 1;
  order = [...depth.keys()].sort((a, b) => depth[a] - depth[b]);
  for (const f of order) {
    const corners = surface.faces[f].map(i => points[i]);
    const [a, b] = [[2, 0], [corners.length - 1, 1]].map(([i, j]) => corners[i].map((x, k) => x - corners[j][k]));
    const normal = [0, 1, 2].map(k => a[(k + 1) % 3] * b[(k + 2) % 3] - a[(k + 2) % 3] * b[(k + 1) % 3]);
    const light = (0.55 + 0.45 * Math.abs(normal[2]) / (Math.hypot(...normal) || 1)) * (normal[2] > 0 ? 0.7 : 1);
    const rgb = field.values[f] === null ? [200, 200, 200] : colour((field.values[f] * field.step - low) / (high - low));
    pen.fillStyle = pen.strokeStyle = `rgb(${rgb.map(c => Math.round(light * (surface.counted[f] ? c : 0.4 * c + 125)))})`;
    pen.beginPath();
    corners.forEach(([x, y]) => pen.lineTo(x, y));
    pen.closePath();
    pen.fill();
    pen.stroke();
    for (const edge of outline.get(f) ?? []) {
      pen.beginPath();
      edge.forEach(i => pen.lineTo(points[i][0], points[i][1]));
      [pen.strokeStyle, pen.lineWidth] = ["#ff3b1f", 6];
      pen.stroke();
      pen.lineWidth = 1;
    }
  }
  const [x, y] = points[surface.faces[field.peak][0]];
  pen.beginPath();
  pen.arc(x, y, 14, 0, 2 * Math.PI);
  [pen.strokeStyle, pen.lineWidth] = ["#d6008f", 4];
  pen.stroke();
  drawScale(field);
  read();
}

function redraw() {
  if (!queued) requestAnimationFrame(draw);
  queued = true;
}

function turn(i, angle) {
  const [c, s, u, w] = [Math.cos(angle), Math.sin(angle), axes[i], axes[2]];
  axes[i] = u.map((x, k) => c * x + s * w[k]);
  axes[2] = w.map((x, k) => c * x - s * u[k]);
}

function reset() {
  [axes, zoom, pointed] = [[[1, 0, 0], [0, 1, 0], [0, 0, 1]], 1, [NaN, NaN]];
  centre = [canvas.width / 2, canvas.height / 2];
  draw();
}

function magnify(factor, about) {
  const allowed = Math.min(10, Math.max(0.5, zoom * factor)) / zoom;
  zoom *= allowed;
  centre = centre.map((x, k) => about[k] + (x - about[k]) * allowed);
}

const place = event => [event.offsetX, event.offsetY].map(offset => offset * canvas.width / canvas.clientWidth);
const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

canvas.onpointerdown = event => {
  pressed.set(event.pointerId, pointed = place(event));
  canvas.setPointerCapture(event.pointerId);
  read();
};
canvas.onpointerup = canvas.onpointercancel = event => { pressed.delete(event.pointerId); };
canvas.onpointermove = event => {
  const last = pressed.get(event.pointerId), other = [...pressed.values()].find(one => one != last);
  pointed = place(event);
  if (!last) return read();
  pressed.set(event.pointerId, pointed);
  const [dx, dy] = pointed.map((x, k) => (x - last[k]) / pressed.size);
  if (other) magnify(apart(pointed, other) / apart(last, other) || 1, pointed.map((x, k) => (x + other[k]) / 2));
  if (other || event.shiftKey || event.buttons > 1) {
    centre = [centre[0] + dx, centre[1] + dy];
  } else {
    turn(0, dx / 250);
    turn(1, -dy / 250);
  }
  redraw();
};
canvas.oncontextmenu = event => event.preventDefault();
canvas.onwheel = event => {
  if (!event.ctrlKey) return;
  event.preventDefault();
  magnify(event.deltaY < 0 ? 1.1 : 0.9, place(event));
  redraw();
};
document.getElementById("reset").onclick = reset;
menu.onchange = draw;
// After Back, the browser restores the menu's choice only once the page has loaded.
addEventListener("pageshow", redraw);
reset();
