// The search page: list the sections that answer best.

(() => {
  const SHOWN = 30, EXCERPT = 240, LEAD = 80;

  /** @type {Section[]} */
  const sections = Reflect.get(globalThis, "searchRecords");
  const typed = new URLSearchParams(location.search).get("q")?.trim() ?? "";
  const everything = sections.flatMap((one) => [one.heading, one.passages, one.code, one.entries]);
  const query = Respelling.mend(typed, everything.flat().join("\n"));
  const terms = Words.terms(query);

  /** @param {string[]} passages @param {string[]} code */
  function excerpt(passages, code) {
    const texts = [...passages, ...code];
    const chosen = Math.max(0, Words.best(texts, terms, (index) => index >= passages.length));
    const best = texts[chosen] ?? "", next = passages[chosen + 1] ?? "";
    const text = best.length < LEAD ? `${best} ${next}` : best;
    const [at] = Words.phrase(Words.find(best, terms));
    const start = at && at.end > EXCERPT - LEAD ? text.lastIndexOf(" ", at.start - LEAD) + 1 : 0;
    const end = text.indexOf(" ", start + EXCERPT);
    return (start ? "… " : "") + (end < 0 ? text.slice(start) : `${text.slice(start, end)} …`);
  }

  /** @param {string} tag @param {string} className @param {...(Node | string)} content */
  function element(tag, className, ...content) {
    const made = Object.assign(document.createElement(tag), { className });
    made.append(...content);
    return made;
  }

  /** @param {Section} section */
  function result({ page, heading, address, passages, code, entries }) {
    const number = Ranking.numbered(entries, terms);
    const link = element("a", "result-heading", Words.marked(number ?? heading, terms));
    link.setAttribute(
      "href",
      address.replace("#", () => `?${new URLSearchParams({ mark: query })}#`),
    );
    const item = element("li", "", element("div", "result-page", page), link);
    // An exercise's number would quote its solution.
    const words = number ? `In “${heading}”.` : excerpt(passages, code);
    item.append(element("p", "result-excerpt", Words.marked(words, terms)));
    const texts = [heading, ...passages, ...code];
    const entry = entries[Words.best([...texts, ...entries], terms) - texts.length];
    if (entry && !number) {
      item.append(element("p", "result-entry", "Listed under ", Words.marked(entry, terms)));
    }
    return item;
  }

  /** @param {number} count @param {number} whole */
  function summary(count, whole) {
    if (!terms.length) return "Type a word or a phrase, such as “overflow” or “entropy collapse”.";
    if (!count) return `Nothing matches “${query}”. Try another word for it.`;
    if (!whole) return `No section has all of “${query}”. These have part of it.`;
    const rest = count > whole ? `, and part of it is in ${count - whole} more` : "";
    const matches = `${whole} ${
      whole > 1 ? "sections match" : "section matches"
    } “${query}”${rest}.`;
    return count > SHOWN ? `${matches} These are the best ${SHOWN}.` : matches;
  }

  const { found, whole } = Ranking.rank(sections, terms);
  const respelt = query === typed ? "" : `We took “${typed}” to mean “${query}”. `;
  document.getElementById("search-summary")?.append(respelt, summary(found.length, whole));
  document.getElementById("search-results")?.append(...found.slice(0, SHOWN).map(result));
  const field = /** @type {HTMLInputElement} */ (
    document.querySelector(".bd-search-container input")
  );
  field.value = typed;
  if (!found.length) field.focus();
})();
