// What all explorables share: panels, controls and a readout, in place of a still figure.

class Explorable {
  /**
   * @param {string} name The figure whose picture it stands in for, on screen.
   * @param {string} invitation Tells the reader what to do.
   */
  constructor(name, invitation) {
    const figure = /** @type {HTMLElement} */ (document.getElementById(name));
    this.root = Object.assign(document.createElement("div"), { explorable: this });
    this.root.className = `explorable ${name}`;
    this.root.setAttribute("role", "group");
    this.root.setAttribute("aria-label", "Interactive figure");
    figure.prepend(this.root);
    this.add(this.root, "p", "invitation", invitation);
    this.panels = this.add(this.root, "div", "panels");
    this.controls = this.add(this.root, "div", "controls");
    this.readout = this.add(this.root, "p", "readout");
    this.readout.setAttribute("aria-hidden", "true");
    this.spoken = this.add(this.root, "p", "visually-hidden");
    this.spoken.setAttribute("role", "status");
    /** The inputs and results of the last frame, for the tests. @type {object} */
    this.state = {};
    /** @type {() => string} */
    this.frame = () => "";
    this.requested = false;
    this.speechTimer = 0;
  }

  /** Whether the reader has asked their system for less motion. */
  static get still() {
    return matchMedia("(prefers-reduced-motion: reduce)").matches;
  }

  /**
   * @template {keyof HTMLElementTagNameMap} Tag
   * @param {Element} parent @param {Tag} tag
   */
  add(parent, tag, className = "", words = "") {
    const element = parent.appendChild(document.createElement(tag));
    element.className = className;
    this.write(element, words);
    return element;
  }

  /** Set an element's text, with the subscript in d_k. @param {Element} element */
  write(element, words = "") {
    const subscript = () => Object.assign(document.createElement("sub"), { textContent: "k" });
    element.replaceChildren(
      ...words.split(/\bd_k/).flatMap((part, i) => (i ? ["d", subscript(), part] : [part])),
    );
  }

  /** A picture with a title. `paint` takes a function from its size to SVG. */
  panel(title = "") {
    const box = this.add(this.panels, "div", "panel");
    this.add(box, "p", "title", title);
    const surface = this.add(box, "div", "surface");
    const svg = surface.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "svg"));
    svg.setAttribute("aria-hidden", "true");
    const size = { width: 200, height: 200 };
    new ResizeObserver(([{ contentRect: { width, height } }]) => {
      if (!width) return; // It is hidden, as in print.
      // On a projector the page's text is larger, and the marks grow with it.
      const zoom = parseFloat(getComputedStyle(surface).fontSize) / 13;
      Object.assign(size, { width: width / zoom, height: height / zoom });
      svg.setAttribute("viewBox", `0 0 ${size.width} ${size.height}`);
      this.update();
    }).observe(surface);
    return {
      surface,
      size,
      paint: (/** @type {(size: Size) => string} */ marks) => void (svg.innerHTML = marks(size)),
    };
  }

  /**
   * After Back, browsers restore a control or reset it, and tell no script. So restoring is
   * switched off, and the value to reset to is always the present one.
   * @param {Element} parent @param {string} type
   */
  input(parent, type) {
    const input = Object.assign(this.add(parent, "input"), { type, autocomplete: "off" });
    addEventListener("pagehide", () => {
      Object.assign(input, { defaultValue: input.value, defaultChecked: input.checked });
    });
    return input;
  }

  /**
   * Returns a function that gives the present value.
   * @param {string} label
   * @param {{min: number, max: number, start: number, log?: boolean, digits?: number}} range
   * @param {() => void} [changed]
   */
  slider(label, { min, max, start, log = false, digits = 1 }, changed) {
    const row = this.add(this.controls, "label", "slider");
    const shown = this.add(this.add(row, "span", "", `${label} = `), "b");
    const input = this.input(row, "range");
    const position = log ? Math.log2 : Number;
    Object.assign(input, { min: position(min), max: position(max), step: 0.1 });
    input.valueAsNumber = position(start);
    input.setAttribute("aria-label", label.replace("_", " "));
    const value = () => Number((log ? 2 ** input.valueAsNumber : +input.value).toFixed(digits));
    const show = () => {
      shown.textContent = Draw.number(value(), digits);
      input.setAttribute("aria-valuetext", shown.textContent);
    };
    input.addEventListener("input", () => (show(), changed?.(), this.update()));
    input.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
      if (!step || event.altKey || event.metaKey) return;
      event.preventDefault();
      // Several positions can round to one value, and a press should reach the next value.
      const from = value();
      for (let last = ""; value() === from && input.value !== last;) {
        last = input.value;
        input.valueAsNumber += step * Number(input.step);
      }
      if (value() !== from) input.dispatchEvent(new Event("input"));
    });
    show();
    return value;
  }

  /** @param {string} label @param {(on: boolean) => void} changed */
  checkbox(label, changed) {
    const row = this.add(this.controls, "label", "switch");
    const input = this.input(row, "checkbox");
    this.add(row, "span", "", label);
    input.addEventListener("change", () => (changed(input.checked), this.update()));
  }

  /** @param {string} label @param {() => void} pressed */
  button(label, pressed) {
    const button = this.add(this.controls, "button", "", label);
    button.addEventListener("click", () => (pressed(), this.update()));
    return button;
  }

  /**
   * A handle to drag, or to move with the arrow keys. Returns a function that places it.
   * @param {{surface: HTMLElement, size: Size}} panel
   * @param {string} label
   * @param {(to: Point) => void} moved Gets the wanted place, in the panel's own units.
   */
  handle({ surface, size }, label, moved) {
    const handle = this.add(surface, "button", "handle");
    handle.setAttribute("aria-label", `${label} Use the arrow keys.`);
    let at = [0, 0];
    const move = (/** @type {Point} */ to) => (moved(to), this.draw());
    const follow = (/** @type {MouseEvent} */ { clientX, clientY }) => {
      const { left, top, width } = surface.getBoundingClientRect();
      move([clientX - left, clientY - top].map((pixels) => pixels * size.width / width));
    };
    handle.addEventListener("pointerdown", (event) => handle.setPointerCapture(event.pointerId));
    handle.addEventListener("pointermove", (event) => {
      if (handle.hasPointerCapture(event.pointerId)) follow(event);
    });
    surface.addEventListener("click", (event) => {
      if (event.target !== handle) follow(event);
      handle.focus({ preventScroll: true });
    });
    handle.addEventListener("keydown", (event) => {
      const steps = { ArrowLeft: [-6, 0], ArrowRight: [6, 0], ArrowUp: [0, -6], ArrowDown: [0, 6] };
      const step = steps[/** @type {keyof steps} */ (event.key)];
      if (!step) return;
      event.preventDefault();
      event.stopPropagation(); // The site turns the page on these keys.
      move([at[0] + step[0], at[1] + step[1]]);
    });
    return (/** @type {Point} */ place) => {
      at = place;
      handle.style.left = `${100 * at[0] / size.width}%`;
      handle.style.top = `${100 * at[1] / size.height}%`;
    };
  }

  /** @param {() => string} frame Paints the panels, and returns the readout. */
  start(frame) {
    this.frame = frame;
    this.draw();
    if (!document.fullscreenEnabled) return;
    const button = this.button("Full screen", () => {
      document.fullscreenElement ? document.exitFullscreen() : this.root.requestFullscreen();
    });
    button.className = "fill-screen";
    this.root.addEventListener("fullscreenchange", () => {
      button.textContent = document.fullscreenElement ? "Leave full screen" : "Full screen";
    });
  }

  /** Ask for a frame. Many requests in a row give one. */
  update() {
    if (this.requested) return;
    this.requested = true;
    requestAnimationFrame(() => {
      this.requested = false;
      this.draw();
    });
  }

  draw() {
    const words = this.frame();
    this.write(this.readout, words);
    // A screen reader should speak once the control has come to rest, not at every frame.
    clearTimeout(this.speechTimer);
    this.speechTimer = setTimeout(() => {
      if (this.spoken.textContent !== this.readout.textContent) this.write(this.spoken, words);
    }, 400);
  }
}
