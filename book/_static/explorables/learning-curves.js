// The chapter on training: an unscaled and a scaled head learn to share their weight, side by side.

{
  const INPUTS = 16, KEYS = 8, MATCHES = 4, VALUES = 8, LIKENESS = 0.9, BATCH = 64, GOAL = 0.2;
  const WIDEST = 512, WORK_MS = 4;
  /** @typedef {Float64Array[]} Matrix */
  /** @typedef {{x: Float64Array, y: Matrix, values: Matrix, target: Float64Array}} Example */

  const view = new Explorable(
    "learning-curves",
    "Pick a width and press Play. Keys 1 to 4 match, so they should share the weight.",
  );
  const lossPanel = view.panel("Test loss, by step");
  const sizePanel = view.panel("Score size, by step");
  const barPanels = ["Unscaled", "÷ √d_k"].map((name) =>
    view.panel(`${name}: one query's weights`)
  );

  const painted = new Map();
  let normal = Maths.normals(0);

  // All vectors are typed, and the batch is refilled in place, which keeps a step quick.
  /** @param {number} rows @param {number} columns */
  const zeros = (rows, columns) => Array.from({ length: rows }, () => new Float64Array(columns));

  /** @param {Float64Array} row */
  const randomize = (row, deviation = 1) => {
    for (let i = 0; i < row.length; i++) row[i] = deviation * normal();
  };

  /** @param {Float64Array} total @param {number} factor @param {Float64Array} term */
  const addTo = (total, factor, term) => {
    for (let i = 0; i < total.length; i++) total[i] += factor * term[i];
  };

  /** @param {Float64Array} total @param {ArrayLike<number>} factors @param {Matrix} rows */
  const combine = (total, factors, rows) => {
    total.fill(0);
    for (let i = 0; i < rows.length; i++) addTo(total, factors[i], rows[i]);
  };

  /** @param {number} length @returns {Example[]} */
  const emptyBatch = (length) =>
    Array.from({ length }, () => ({
      x: new Float64Array(INPUTS),
      y: zeros(KEYS, INPUTS),
      values: zeros(KEYS, VALUES),
      target: new Float64Array(VALUES),
    }));

  /** @param {Example} example */
  const redraw = ({ x, y, values, target }) => {
    randomize(x);
    target.fill(0);
    for (let key = 0; key < KEYS; key++) {
      randomize(y[key], key < MATCHES ? Math.sqrt(1 - LIKENESS ** 2) : 1);
      randomize(values[key]);
      if (key < MATCHES) {
        addTo(y[key], LIKENESS, x);
        addTo(target, 1 / MATCHES, values[key]);
      }
    }
  };

  const [seeking, toSeeking] = zeros(2, INPUTS), error = new Float64Array(VALUES);

  /** Returns the weights, and leaves the output's miss in `error`.
   * @param {Matrix} m @param {Example} example */
  const attend = (m, { x, y, values, target }) => {
    combine(seeking, x, m);
    const p = Maths.softmax(y.map((input) => Maths.dot(seeking, input)));
    combine(error, p, values);
    addTo(error, -1, target);
    return p;
  };

  class Head {
    /** @param {string} look @param {number} scale @param {number} rate @param {Matrix[]} start */
    constructor(look, scale, rate, start) {
      this.look = look;
      this.scale = scale;
      this.rate = rate;
      this.w = start.map((rows) => rows.map((row) => row.slice()));
      this.oldQ = zeros(INPUTS, start[0][0].length);
      this.m = zeros(INPUTS, INPUTS);
      this.multiply();
      /** @type {{step: number, loss: number, size: number, weights: number[]}[]} */
      this.history = [];
    }

    multiply() {
      const { m, scale, w: [wQ, wK] } = this;
      for (let i = 0; i < INPUTS; i++) {
        for (let j = 0; j < INPUTS; j++) m[i][j] = scale * Maths.dot(wQ[i], wK[j]);
      }
    }

    /** @param {Example[]} batch */
    learn(batch) {
      const change = zeros(INPUTS, INPUTS), { oldQ, w: [wQ, wK] } = this;
      const pace = -this.rate * this.scale / batch.length;
      for (const example of batch) {
        const p = attend(this.m, example);
        const toP = example.values.map((value) => Maths.dot(value, error));
        const mean = p.reduce((sum, weight, key) => sum + weight * toP[key], 0);
        combine(toSeeking, p.map((weight, key) => weight * (toP[key] - mean)), example.y);
        for (let i = 0; i < INPUTS; i++) addTo(change[i], pace * example.x[i], toSeeking);
      }
      wQ.forEach((row, i) => oldQ[i].set(row));
      change.forEach((row, i) => row.forEach((entry, j) => addTo(wQ[i], entry, wK[j])));
      change.forEach((row, i) => row.forEach((entry, j) => addTo(wK[j], entry, oldQ[i])));
      this.multiply();
    }

    /** @param {number} step @param {Example[]} examples */
    measure(step, examples) {
      let loss = 0;
      for (const example of examples) {
        attend(this.m, example);
        loss += Maths.dot(error, error) / 2 / examples.length;
      }
      const size = Math.sqrt(this.m.reduce((sum, row) => sum + Maths.dot(row, row), 0));
      this.history.push({ step, loss, size, weights: attend(this.m, examples[0]) });
    }

    get latest() {
      return this.history[this.history.length - 1];
    }
  }

  const test = emptyBatch(128), batch = emptyBatch(BATCH);
  test.forEach(redraw);
  /** How far the worst match is ahead of the best unrelated key. @param {Example} example */
  const clarity = ({ x, y }) => {
    const likeness = y.map((input) => Maths.dot(x, input));
    return Math.min(...likeness.slice(0, MATCHES)) - Math.max(...likeness.slice(MATCHES));
  };
  // The first example is the one that is drawn, so it should be neither easy nor hard.
  test.sort((a, b) => clarity(a) - clarity(b));
  test.unshift(...test.splice(test.length / 2, 1));
  let heads = /** @type {Head[]} */ ([]);
  let step = 0, lastStep = 0, playing = false, timer = 0;

  /** @param {boolean} on */
  const setPlaying = (on) => {
    playing = on;
    play.setAttribute("aria-pressed", String(on));
    play.textContent = on ? "Pause" : "Play";
  };

  const restart = () => {
    normal = Maths.normals(1);
    const dK = width(), start = [zeros(INPUTS, dK), zeros(INPUTS, dK)];
    for (const row of start.flat()) randomize(row, INPUTS ** -0.5);
    // A browser test checks that rates ten times higher or lower do worse.
    heads = [new Head("unscaled", 1, 5 / dK, start), new Head("scaled", dK ** -0.5, 3, start)];
    step = 0;
    lastStep = Math.max(100, 3 * dK);
    for (const head of heads) head.measure(step, test);
    setPlaying(false);
  };

  /** One frame's training. The first steps come slowly, so that the eye can follow them. */
  const advance = () => {
    const { still } = Explorable, until = performance.now() + WORK_MS * (still ? 2 : 1);
    const stop = still ? lastStep : Math.min(lastStep, step + 1 + Math.floor(step / 100));
    do {
      batch.forEach(redraw);
      step++;
      for (const head of heads) {
        head.learn(batch);
        if (step >= 1.02 * head.latest.step || step === lastStep) head.measure(step, test);
      }
    } while (step < stop && performance.now() < until);
    clearTimeout(timer);
    if (step === lastStep) setPlaying(false);
    else if (still) timer = setTimeout(() => view.draw());
    else if (step < 30) timer = setTimeout(() => view.update(), 400 / (step + 1));
    else view.update();
  };

  /** Layout is slow, so a panel's frame and its marks are each painted only when they change.
   * @param {typeof lossPanel} panel @param {string} frame @param {string} marks */
  const paint = (panel, frame, marks) => {
    const last = painted.get(panel);
    painted.set(panel, { frame, marks });
    if (frame !== last?.frame) panel.paint(() => `${frame}<g>${marks}</g>`);
    else if (marks !== last.marks) {
      /** @type {Element} */ (panel.surface.querySelector("svg > g")).innerHTML = marks;
    }
  };

  /**
   * Both heads' histories, on logarithmic axes that are the same at every width.
   * @param {typeof lossPanel} panel @param {"loss" | "size"} quantity @param {number[]} ticks
   * @param {number[]} limits
   */
  const chart = (panel, quantity, ticks, [low, high]) => {
    const left = 28, right = panel.size.width - 6, floor = panel.size.height - 20;
    const x = (/** @type {number} */ at) =>
      left + (right - left) * Math.log1p(at) / Math.log1p(4 * WIDEST);
    const y = (/** @type {number} */ value) =>
      floor - (floor - 4) * Math.log(value / low) / Math.log(high / low);
    const frame = [
      Draw.line([[left, 0], [left, floor], [right, floor]], "axis"),
      quantity === "loss" ? Draw.line([[left, y(GOAL)], [right, y(GOAL)]], "axis dotted") : "",
      ...[0, 10, 100, 1000].map((at) => Draw.text([x(at), floor + 11], `${at}`, "muted")),
      ...ticks.map((tick) => Draw.text([left - 6, y(tick)], `${tick}`, "muted", "end")),
    ];
    const curves = heads.map(({ history, look }) => {
      const points = history.map((record) =>
        [x(record.step), y(record[quantity])].map((pixels) => Math.round(10 * pixels) / 10)
      );
      return Draw.line(points, `${look} thick`) + Draw.dots(points.slice(-1), look, 4);
    });
    paint(panel, frame.join(""), curves.join(""));
  };

  /** @param {typeof lossPanel} panel @param {Head} head */
  const bars = (panel, { latest: { weights }, look }) => {
    const { width, height } = panel.size, left = 28, floor = height - 20;
    const x = (/** @type {number} */ key) => left + (key + 0.5) * (width - left) / KEYS;
    const y = (/** @type {number} */ weight) => floor - weight * (floor - 8);
    const frame = [
      Draw.line([[left, y(1)], [left, floor], [width, floor]], "axis"),
      Draw.line([[left, y(1 / MATCHES)], [x(MATCHES - 0.5), y(1 / MATCHES)]], "axis dotted"),
      Draw.text([left - 6, y(1)], "1", "muted", "end"),
      Draw.text([left - 6, y(1 / MATCHES)], "¼", "muted", "end"),
      ...weights.map((_, key) => Draw.text([x(key), floor + 11], `${key + 1}`, "key")),
    ];
    const outlines = weights.map((weight, key) =>
      `M${x(key - 0.34)} ${floor}V${y(weight)}H${x(key + 0.34)}V${floor}z`
    );
    paint(
      panel,
      frame.join(""),
      `<path class="${look}" fill="currentColor" d="${outlines.join("")}"/>`,
    );
  };

  const range = { min: 16, max: WIDEST, start: 128, log: true, digits: 0 };
  const width = view.slider("Width d_k", range, restart);
  const play = view.button("Play", () => {
    if (step === lastStep) restart();
    setPlaying(!playing);
  });
  play.className = "play";
  restart();

  view.start(() => {
    if (playing) advance();
    view.state = { dK: width(), step, lastStep, heads, batch, test };
    if (playing && Explorable.still) return "Both heads are training. The result will follow.";

    chart(lossPanel, "loss", [0.1, 0.3, 1, 3], [0.06, 6]);
    chart(sizePanel, "size", [1, 3, 10, 30], [0.3, 40]);
    heads.forEach((head, i) => bars(barPanels[i], head));
    const [unscaled, scaled] = heads.map(({ latest, rate }) =>
      `loss ${Draw.number(latest.loss)}, scores of size ${Draw.number(latest.size, 1)}, ` +
      `rate ${Number(rate.toPrecision(2))}`
    );
    return `Step ${heads[0].latest.step} of ${lastStep} of SGD, each head at its own tuned rate. ` +
      `Unscaled: ${unscaled}. Scaled: ${scaled}.`;
  });
}
