// The front page: widen random queries and keys, with and without the division.

{
  const ROWS = 200, KEYS = 3, WIDEST = 1024, REACH = 80;
  const view = new Explorable(
    "at-a-glance",
    "Drag the width to the right and watch the weights. Then switch the division on.",
  );
  const spread = view.panel("Scores of 200 random queries");
  const bars = view.panel("One query's weights");
  const cloud = view.panel("All 200 queries' weights");

  let seed = 0, divided = false, blend = 0, lastFrame = 0;
  // Each dot product after every number of terms, so that widening adds to the same vectors.
  const sums = new Float32Array(WIDEST * ROWS * KEYS);

  const drawVectors = () => {
    const normal = Maths.normals(seed++);
    for (let at = 0; at < sums.length; at += KEYS) {
      const q = normal();
      for (let key = at; key < at + KEYS; key++) {
        sums[key] = (at < ROWS * KEYS ? 0 : sums[key - ROWS * KEYS]) + q * normal();
      }
    }
  };

  /** Move `blend` from 0, undivided, toward 1, or back, so that the eye can follow the dots. */
  const glide = () => {
    const now = performance.now(), step = Explorable.still ? 1 : (now - lastFrame) / 500;
    lastFrame = now;
    blend = Math.min(1, Math.max(0, blend + (divided ? step : -step)));
    if (blend !== Number(divided)) view.update();
  };

  const width = view.slider("Width d_k", { min: 1, max: WIDEST, start: 4, log: true, digits: 0 });
  view.checkbox("Divide by √d_k", (on) => {
    divided = on;
    lastFrame = performance.now();
  });
  view.button("Draw again", drawVectors);
  drawVectors();

  view.start(() => {
    glide();
    const dK = width(), scale = dK ** (-blend / 2), look = divided ? "scaled" : "unscaled";
    const dots = Array.from({ length: ROWS }, (_, row) => {
      const at = ((dK - 1) * ROWS + row) * KEYS;
      return [...sums.subarray(at, at + KEYS)];
    });
    const scores = dots.map((row) => row.map((dot) => scale * dot));
    const weights = scores.map(Maths.softmax), all = scores.flat();
    const typical = Math.sqrt(Maths.dot(all, all) / all.length);
    const saturated = weights.filter((p) => Math.max(...p) > 0.99).length;
    view.state = { dK, divided, dots, weights, typical, saturated };

    spread.paint(({ width, height }) => {
      const x = (/** @type {number} */ score) => width / 2 * (1 + score / REACH);
      const floor = height - 20;
      const points = all.map((score, i) => [x(score), 6 + (floor - 12) * (i * 0.618034 % 1)]);
      const ticks = [-60, -30, 0, 30, 60].map((tick) =>
        Draw.text([x(tick), floor + 11], Draw.number(tick, 0), "muted")
      );
      return Draw.dots(points, `${look} faint`, 1.5) + ticks.join("") +
        Draw.line([[0, floor], [width, floor]], "axis");
    });
    bars.paint((size) => Draw.bars(size, weights[0], ["key 1", "key 2", "key 3"], look));
    cloud.paint((size) => {
      const triangle = Draw.triangle(size), [x, y] = triangle.place(weights[0]);
      return triangle.frame + triangle.cloud(weights, look) +
        `<circle class="line" cx="${x}" cy="${y}" r="6"/>`;
    });
    return `The scores are typically ${Draw.number(typical, 1)} away from zero, and ` +
      `${saturated} of the ${ROWS} queries give more than 99% of their weight to a single key.`;
  });
}
