// How a query is matched with text. The search page ranks by it, and the other pages mark by it.

/** @typedef {{plain: string, stem: string, start: number, end: number}} Word */
/** @typedef {{stems: string[], weight: number}[]} Term The ways to say one part of a query. */
/** @typedef {{term: number, weight: number, first: number, last: number, start: number, end: number}} Hit */

const Words = (() => {
  const IGNORED = new Set(
    ("a about actually am an and any are as at be been between by can come comes could did do does " +
      "explain for from get give gives happen happens has have how i if in into is it its just look " +
      "looks me my need of on or our really s should so that the there this to use very was we were " +
      "what when where which while who why will with would you your").split(" "),
  );
  // Japanese has no spaces, so a run of its letters is a word. So is a number such as 11.1.
  const JAPANESE = "ぁ-ヺー一-鿿";
  const WORD = new RegExp(
    `[${JAPANESE}]+|\\d+\\.\\d+|(?:(?![${JAPANESE}])[\\p{L}\\p{Nd}\\p{M}])+|[√∞]`,
    "gu",
  );

  /** @type {Map<string, {plain: string, stem: string}>} */
  const knownForms = new Map();

  const SYNONYMS = [
    "sqrt, square root, √",
    "d_k, dk, head dimension, head size, head width, head_dim, d_head, key dimension",
    "fp16, float16, half precision",
    "bf16, bfloat16",
    "fp32, float32, single precision",
    "fp64, float64, double precision",
    "logit, score",
    "μP, muP, mu P, maximal update",
    "QK norm, QKnorm, QK normalisation, query-key normalisation",
    "layer norm, LayerNorm, layer normalisation",
    "RMSNorm, RMS norm, RMS normalisation",
    "RoPE, rotary",
    "OOM, out of memory",
    "warmup, warm up",
    "figure, fig",
    "without, forget, forgot, omit, remove, delete, leave out",
    "d_model, hidden size, model width, embedding size",
    "flat, uniform, all the same, all equal",
    "stall, stuck, not learn, not learning, not train, not converge, hardly falls, plateau",
    "grow, climb, blow up, explode, bigger",
    "large, big, huge",
    "twice, two times, double",
    "sum, add up",
    "1, one",
    "init, initialisation, fresh, untrained, before training",
    "saturated, one-hot",
    "wide, high dimension",
    "small, tiny",
    "soft cap, softcap",
    "FlashAttention, flash attention",
    "multi-head, multihead",
    "dot product, inner product, scalar product",
    "standard deviation, std",
    "inf, infinity, ∞",
    "divide, division, scale",
    "learning rate, lr",
    "context length, sequence length",
    "grey, gray",
    "β, beta",
    "μ, mu",
    "ρ, rho",
    "σ, sigma",
  ].map((group) => group.split(", ").map(stems));

  /** One form for a word's spellings and endings. It need not be a word. @param {string} word */
  function stem(word) {
    return word
      .replace(/(..[iy])z(?=[aei])/, "$1s")
      .replace(/(...)our/, "$1or")
      .replace(/(..)ie[sd]$/, "$1y")
      .replace(/(bias)$|(..[^isu])s$/, "$1$2")
      .replace(/bility$/, "ble")
      .replace(/(...)(ation|ating|ated|ate|ing|ed|ly|e)$/, "$1")
      .replace(/(..)([bdglmnpt])\2$/, "$1$2")
      .replace(/ter$/, "tr");
  }

  /** @param {string} text @returns {Word[]} */
  function split(text) {
    return [...text.matchAll(WORD)].flatMap(({ 0: word, index }) => {
      const { plain, stem } = forms(word);
      return IGNORED.has(plain) ? [] : [{ plain, stem, start: index, end: index + word.length }];
    });
  }

  /** @param {string} word */
  function forms(word) {
    let found = knownForms.get(word);
    if (!found) {
      const plain = word.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
      knownForms.set(word, found = { plain, stem: stem(plain) });
    }
    return found;
  }

  /** @param {string} text */
  function stems(text) {
    return split(text).map((word) => word.stem);
  }

  /** @param {Word[]} words @param {number} at @param {string[]} phrase */
  function says(words, at, phrase) {
    return phrase.every((stem, i) => words[at + i]?.stem === stem);
  }

  /** The reader's own words count for more than their synonyms. @param {string} query */
  function terms(query) {
    const words = split(query);
    /** @type {Term[]} */
    const found = [];
    for (let at = 0; at < words.length;) {
      const [own = [words[at].stem]] = SYNONYMS.flat()
        .filter((phrase) => says(words, at, phrase))
        .sort((a, b) => b.length - a.length);
      const group = SYNONYMS.find((group) => group.includes(own)) ?? [own];
      found.push(group.map((stems) => ({ stems, weight: stems === own ? 1 : 0.8 })));
      at += own.length;
    }
    return found;
  }

  /** Where the terms occur, in order. @param {string} text @param {Term[]} terms */
  function find(text, terms) {
    const words = split(text);
    /** @type {Hit[]} */
    const hits = [];
    words.forEach(({ start }, first) =>
      terms.forEach((ways, term) => {
        const way = ways.find(({ stems }) => says(words, first, stems));
        if (!way) return;
        const last = first + way.stems.length - 1;
        hits.push({ term, weight: way.weight, first, last, start, end: words[last].end });
      })
    );
    return hits;
  }

  /** The longest run of hits that follow one another as they do in the query. @param {Hit[]} hits */
  function phrase(hits) {
    /** @type {Hit[][]} */
    const runs = [];
    for (const hit of hits) {
      const before = runs.find(([end]) => end.term === hit.term - 1 && end.last === hit.first - 1);
      runs.push([hit, ...before ?? []]);
    }
    return runs.reduce((best, run) => run.length > best.length ? run : best, []).reverse();
  }

  /**
   * The first of the texts that answer best, or -1.
   * @param {string[]} texts @param {Term[]} terms
   * @param {(index: number) => boolean} isLesser Such a text wins only by holding more of the query.
   */
  function best(texts, terms, isLesser = () => false) {
    const merits = texts.map((text, index) => {
      const hits = find(text, terms);
      const weight = Math.max(0, ...hits.map((hit) => hit.weight)) * (isLesser(index) ? 0.5 : 1);
      return new Set(hits.map((hit) => hit.term)).size + phrase(hits).length + weight;
    });
    return merits.some(Boolean) ? merits.indexOf(Math.max(...merits)) : -1;
  }

  /** The text as nodes, with the terms marked. @param {string} text @param {Term[]} terms */
  function marked(text, terms) {
    const nodes = document.createDocumentFragment();
    let done = 0;
    for (const { start, end } of find(text, terms)) {
      if (start < done) continue;
      const mark = document.createElement("mark");
      mark.textContent = text.slice(start, end);
      nodes.append(text.slice(done, start), mark);
      done = end;
    }
    nodes.append(text.slice(done));
    return nodes;
  }

  return { JAPANESE, SYNONYMS, split, terms, find, phrase, best, marked };
})();
