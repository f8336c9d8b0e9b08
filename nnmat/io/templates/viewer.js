// Draws `surface` far faces first on a 2D canvas, so that it needs neither WebGL nor a library.
const canvas = document.getElementById("view"), pen = canvas.getContext("2d");
const menu = document.getElementById("field");
surface.fields.forEach((field, i) => menu.add(new Option(field.name, i)));
const outline = new Map();
surface.outlined.forEach((face, i) => outline.set(face, [...outline.get(face) ?? [], surface.outline[i]]));
let axes = [[1, 0, 0], [0, 1, 0], [0, 0, 1]], zoom = 1, queued = false;

const colour = share => surface.colours[Math.round(Math.min(1, Math.max(0, share)) * (surface.colours.length - 1))];

function project([x, y, z]) {
  const [u, v, w] = axes.map(axis => axis[0] * x + axis[1] * y + axis[2] * z);
  const scale = 0.47 * canvas.height * zoom;
  return [0.46 * canvas.width + scale * u, canvas.height / 2 - scale * v, scale * w];
}

function drawScale(field) {
  const left = canvas.width - 170, top = 120, height = canvas.height - 240;
  pen.fillStyle = "#f6f8fa";
  pen.fillRect(left - 20, 0, 190, canvas.height);
  for (let y = 0; y < height; y++) {
    pen.fillStyle = `rgb(${colour(1 - y / height)})`;
    pen.fillRect(left, top + y, 30, 1);
  }
  pen.fillStyle = "#1c2430";
  for (let i = 0; i <= 4; i++) {
    const value = field.high + (field.low - field.high) * i / 4;
    pen.fillText(Number(value.toPrecision(3)), left + 42, top + height * i / 4 + 8);
  }
  pen.fillText(field.unit, left, top - 24);
}

function draw() {
  queued = false;
  const field = surface.fields[menu.value], points = surface.points.map(project);
  const depth = surface.faces.map(face => face.reduce((sum, i) => sum + points[i][2], 0));
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.font = "24px system-ui, sans-serif";
  pen.lineJoin = "round";
  pen.lineWidth = 1;
  for (const f of [...depth.keys()].sort((a, b) => depth[a] - depth[b])) {
    const corners = surface.faces[f].map(i => points[i]);
    const [a, b] = [[2, 0], [corners.length - 1, 1]].map(([i, j]) => corners[i].map((x, k) => x - corners[j][k]));
    const normal = [0, 1, 2].map(k => a[(k + 1) % 3] * b[(k + 2) % 3] - a[(k + 2) % 3] * b[(k + 1) % 3]);
    const light = (0.55 + 0.45 * Math.abs(normal[2]) / (Math.hypot(...normal) || 1)) * (normal[2] > 0 ? 0.7 : 1);
    const rgb = colour((field.values[f] - field.low) / (field.high - field.low || 1));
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
  const [x, y] = project(surface.peak);
  pen.beginPath();
  pen.arc(x, y, 14, 0, 2 * Math.PI);
  [pen.strokeStyle, pen.lineWidth] = ["#d6008f", 4];
  pen.stroke();
  drawScale(field);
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

canvas.onpointermove = event => {
  if (!event.buttons) return;
  turn(0, event.movementX / 150);
  turn(1, -event.movementY / 150);
  redraw();
};
canvas.onwheel = event => {
  if (!event.ctrlKey) return;
  event.preventDefault();
  zoom = Math.min(10, Math.max(0.5, zoom * (event.deltaY < 0 ? 1.1 : 0.9)));
  redraw();
};
menu.onchange = redraw;
draw();
