// Rank the records of booktools/site/search.py by how well they answer a query.

/**
 * @typedef {object} Section
 * @property {string} page
 * @property {string} heading
 * @property {string} address
 * @property {boolean} minor
 * @property {string[]} passages
 * @property {string[]} code
 * @property {string[]} entries Those of the index, and numbers such as “Theorem 2.1”.
 */

const Ranking = (() => {
  // What a term is worth by its place. However often the body repeats it, it stays below a heading.
  const WORTH = { entry: 5, heading: 4, body: 3, code: 0.3, page: 0.5, phrase: 6, passage: 3 };
  // A section of this many letters is ordinary. A longer one holds more words by chance.
  const USUAL_LENGTH = 1000;
  // What is left of a score in a minor section, and where only an index entry matches.
  const SHARE = { minor: 0.12, unseen: 0.35 };

  /** @param {number[]} values */
  const sum = (values) => values.reduce((a, b) => a + b, 0);

  /** The theorem, figure or exercise that the query names by its number. @param {string[]} entries @param {Term[]} terms */
  const numbered = (entries, terms) =>
    entries.find((entry) => /\d$/.test(entry) && Words.phrase(Words.find(entry, terms)).length > 1);

  /** What each term is worth in a section, and what they are worth together. @param {Section} section @param {Term[]} terms */
  function weigh({ page, heading, entries, passages, code }, terms) {
    const body = passages.map((text) => Words.find(text, terms));
    const names = [heading, ...entries].map((text, i) => ({
      hits: Words.find(text, terms),
      length: Words.split(text).length,
      worth: i ? WORTH.entry : WORTH.heading,
    }));
    const inCode = code.flatMap((text) => Words.find(text, terms));
    const title = Words.find(page, terms);
    const length = sum(passages.map((text) => text.length));
    const dilution = 1 + Math.max(1, length / USUAL_LENGTH);
    const each = terms.map((_, term) => {
      /** @param {Hit[]} hits */
      const count = (hits) => sum(hits.map((hit) => hit.term === term ? hit.weight : 0));
      // A name that says little else is more surely about the term.
      const named = names.map(({ hits, length, worth }) =>
        count(hits) && Math.min(1, count(hits)) * (worth + 2 * Math.min(1, hits.length / length))
      );
      const repeats = count(body.flat()) + WORTH.code * Math.min(3, count(inCode));
      const own = Math.max(...named) + WORTH.body * repeats / (repeats + dilution);
      return own && own + WORTH.page * Math.min(1, count(title));
    });
    /** @param {Hit[][]} texts */
    const joined = (texts) =>
      (Math.max(1, ...texts.map((hits) => Words.phrase(hits).length)) - 1) /
      Math.max(1, terms.length - 1);
    const named = joined(names.map(({ hits }) => hits));
    // An index entry can lead to a section in which the reader would find none of the words.
    const shown = [names[0].hits, ...body, inCode].flat().length > 0 || numbered(entries, terms);
    const together = WORTH.phrase * (named + Math.max(named, joined(body)));
    return { each, shown, together, texts: [...names.map(({ hits }) => hits), ...body] };
  }

  /** The sections that hold any term, and how many hold them all. A rare term counts for more. @param {Section[]} sections @param {Term[]} terms */
  function rank(sections, terms) {
    const weighed = sections.map((section) => ({ section, ...weigh(section, terms) }));
    const rarity = terms.map((_, term) =>
      Math.log(1 + sections.length / (1 + weighed.filter(({ each }) => each[term]).length))
    );
    /** @param {number[]} each */
    const mean = (each) => sum(each.map((worth, term) => worth * rarity[term])) / sum(rarity);
    /** A question's answer tends to hold its words in one paragraph. @param {Hit[]} hits */
    const covered = (hits) => mean(terms.map((_, i) => Number(hits.some((hit) => hit.term === i))));
    const found = weighed.filter(({ each }) => each.some(Boolean))
      .map(({ section, each, shown, together, texts }) => ({
        section,
        score: (mean(each) + together +
          WORTH.passage * Math.max(0, 2 * Math.max(...texts.map(covered)) - 1)) *
          mean(each.map(Math.sign)) *
          (section.minor ? SHARE.minor : 1) * (shown ? 1 : SHARE.unseen),
      }))
      .sort((a, b) => b.score - a.score);
    const whole = weighed.filter(({ each }) => each.every(Boolean)).length;
    return { found: found.map(({ section }) => section), whole };
  }

  return { numbered, rank };
})();
