// Marks for the explorables' pictures. Each returns SVG, in pixels, and takes its colour from a
// class of explorables.css.

/** @typedef {number[]} Point */
/** @typedef {{width: number, height: number}} Size */

const Draw = {
  /** A number as a reader expects it, with a true minus and no −0. @param {number} value */
  number(value, digits = 2) {
    return value.toFixed(digits).replace(/^-([0.]+)$/, "$1").replace("-", "−");
  },

  /** @param {Point} at @param {string} words */
  text([x, y], words, look = "", anchor = "middle") {
    const safe = words.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
    return `<text x="${x}" y="${y}" class="${look}" text-anchor="${anchor}">${safe}</text>`;
  },

  /** @param {Point[]} points @param {string} look */
  line(points, look) {
    return `<polyline class="line ${look}" points="${points.join(" ")}"/>`;
  },

  /** @param {Point[]} points @param {string} look */
  area(points, look) {
    return `<polygon class="area ${look}" points="${points.join(" ")}"/>`;
  },

  /** Many dots as one path, which is much quicker. @param {Point[]} points @param {string} look */
  dots(points, look, radius = 2) {
    const path = points.map(([x, y]) => `M${x.toFixed(1)} ${y.toFixed(1)}h0`).join("");
    return `<path class="line ${look}" style="stroke-width:${2 * radius}" d="${path}"/>`;
  },

  /** @param {Point} from @param {Point} to @param {string} look */
  arrow(from, [x, y], look, width = 2) {
    const angle = Math.atan2(y - from[1], x - from[0]), size = 6 + 1.5 * width;
    const back = (/** @type {number} */ turn, length = size) => [
      x - length * Math.cos(angle + turn),
      y - length * Math.sin(angle + turn),
    ];
    return `<g class="${look}" stroke-width="${width}">${Draw.line([from, back(0, 6)], "")}` +
      `<polygon fill="currentColor" points="${[[x, y], back(0.4), back(-0.4)].join(" ")}"/></g>`;
  },

  /** Weights from 0 to 1. @param {Size} size @param {number[]} p @param {string[]} names */
  bars({ width, height }, p, names, look = "neutral") {
    const step = width / p.length, floor = height - 20, tallest = floor - 20;
    const marks = p.map((weight, i) => {
      const x = (i + 0.5) * step, half = Math.min(0.34 * step, 26), top = floor - weight * tallest;
      return `<rect class="${look}" fill="currentColor" x="${x - half}" y="${top}" ` +
        `width="${2 * half}" height="${floor - top}"/>` +
        (step > 34 ? Draw.text([x, top - 9], Draw.number(weight)) : "") +
        Draw.text([x, floor + 11], names[i], "key");
    });
    return marks.join("") + Draw.line([[0, floor], [width, floor]], "axis");
  },

  /** The triangle of three weights, and where a row lies in it. @param {Size} size */
  triangle({ width, height }) {
    const side = Math.min(width - 36, (height - 44) / 0.866), floor = (height + 0.866 * side) / 2;
    const corners = [[0, -0.866], [-0.5, 0], [0.5, 0]].map((
      [x, y],
    ) => [width / 2 + x * side, floor + y * side]);
    const names = corners.map(([x, y], i) =>
      Draw.text([x, y + (i ? 14 : -13)], `key ${i + 1}`, "key")
    );
    const place = (/** @type {number[]} */ p) => Maths.blend(p, corners);
    /** Dots in a corner hide each other, so a heap gets a count. @param {number[][]} rows @param {string} look */
    const cloud = (rows, look) => {
      const heaps = corners.map(([x, y], key) => {
        const count = rows.filter((p) => p[key] > 0.99).length;
        const beside = key ? [x + (key === 1 ? -4 : 4), y - 16] : [x + 26, y + 6];
        return count < 10 ? "" : Draw.text(beside, `${count}`, `${look} heap`) +
          Draw.dots([[x, y]], look, 2.5 + Math.sqrt(count) / 2);
      });
      return Draw.dots(rows.map(place), `${look} faint`, 2.5) + heaps.join("");
    };
    return { frame: Draw.line([...corners, corners[0]], "axis") + names.join(""), place, cloud };
  },
};
