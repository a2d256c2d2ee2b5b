// The dead letters: their groups by reason, a filter, and a page of them at a time.

import * as tables from "./tables.js";
import { byId, count, exact, html, note, show } from "./text.js";

export class Letters {
  /** `ask` fetches a route. */
  constructor(ask) {
    Object.assign(this, { ask, filter: { text: "" }, round: 0 });
    byId("letter-text").addEventListener("input", ({ target }) => this.change({ text: target.value }));
    byId("letters").addEventListener("click", ({ target }) => {
      const { group, page } = target.closest("button")?.dataset ?? {};
      if (group) this.choose(this.answer.groups[group]);
      // Past the first page, new letters would push the others along.
      if (page) this.change({ page, until: page === "0" ? null : (this.filter.until ?? this.answer.latest) });
    });
  }

  /** Numbers start anew with the process, and differ between the store and the samples. */
  restart() {
    Object.assign(this.filter, { page: null, until: null });
  }

  isChosen({ component, pattern }) {
    return this.filter.component === component && this.filter.pattern === pattern;
  }

  choose(group) {
    const { component, pattern } = !group || this.isChosen(group) ? {} : group;
    this.change({ component, pattern });
  }

  change(changes) {
    Object.assign(this.filter, { page: null, until: null }, changes);
    // The page's next refresh reports what is wrong.
    this.refresh().catch(() => {});
  }

  async refresh() {
    const own = ++this.round;
    const answer = await this.ask(`letters?${new URLSearchParams(Object.entries(this.filter).filter(([, value]) => value != null))}`);
    if (own !== this.round) return;
    if (answer.is_stored !== this.answer?.is_stored) this.restart();
    this.answer = answer;
    this.draw();
  }

  draw() {
    const { is_stored: isStored, is_partial: isPartial, trouble, kept, groups, matching, page, pages, letters } = this.answer;
    const source = isStored
      ? `The latest ${exact(kept)} in their store, from all processes.${isPartial ? " Of those in files that are still open, only this process's samples show." : ""}`
      : `Samples of what this process has rejected.${trouble ? ` Their store is failing: ${trouble}` : ""}`;
    const button = (attributes, ...children) => html("button", attributes, ...children);
    const turn = (text, to) => button({ "data-page": to, ...(to >= 0 && to < pages ? {} : { disabled: "" }) }, text);
    const reason = (group, index) => button({ "data-group": index, "aria-pressed": this.isChosen(group) },
      html("b", {}, exact(group.count)), html("span", {}, html("b", {}, group.component), ` ${group.pattern}`));
    const isNarrowed = this.filter.pattern != null;
    if (!kept) return show(byId("letters"), note(trouble ? source : "Nothing has been rejected."));
    show(byId("letters"),
      html("p", { class: "why" }, source),
      html("div", { id: "reasons" }, groups.map(reason)),
      html("div", { id: "letter-list", class: "scroll stacks" }, tables.letters(letters)),
      html("div", { id: "pager" },
        html("span", { class: "faint" }, count(matching, "letter", "letters"), pages > 1 && `, page ${page + 1} of ${pages}`),
        turn("Newer", page - 1), turn("Older", page + 1),
        isNarrowed && button({ "data-group": "none" }, "All reasons")));
  }
}
