// The review gallery. Reviewed cards stay where they are, so that nothing moves under the hand.

import { get } from "./api.js";
import { DefectPanel, stamp, thumbnail } from "./defect.js";
import { choice, fill, h, link, onKeys, remember } from "./dom.js";
import { classOf, count, number, size } from "./format.js";
import { Reviewer } from "./reviewer.js";

const PAGE = 60;
const STANDINGS = [
  ["unreviewed", "To review"],
  ["reviewed", "Reviewed"],
  ["confirmed", "Confirmed"],
  ["rejected", "Rejected"],
  ["reclassified", "Reclassified"],
  ["all", "All defects"],
];
const ORDERS = [["newest", "Newest first"], ["least_certain", "Least certain"], ["most_certain", "Most certain"]];

export async function reviewView(root, query, signal) {
  const filter = { review: "unreviewed", order: "newest", class: "", camera: "", piece: "", disagreed: "", ...query };
  const { cameras, classes } = await get("choices", {}, signal);
  const gallery = new Gallery(signal);
  const set = (key) => (value) => {
    filter[key] = value;
    remember("review", filter);
    document.activeElement.blur(); // The keys belong to the gallery again.
    gallery.start(filter);
  };
  const any = (text, names) => [["", text], ...names.map((name) => [name, name])];
  const onchange = (event) => set("disagreed")(event.target.checked ? "true" : "");
  const piece = { type: "search", value: filter.piece, placeholder: "Any piece", ariaLabel: "Piece" };
  const filters = h(
    ".row",
    choice("Review", STANDINGS, filter.review, set("review")),
    choice("Order", ORDERS, filter.order, set("order")),
    choice("Class", any("Any class", classes), filter.class, set("class")),
    choice("Camera", any("Any camera", cameras), filter.camera, set("camera")),
    h("input", { ...piece, onchange: (event) => set("piece")(event.target.value) }),
    h("label.button", h("input", { type: "checkbox", checked: !!filter.disagreed, onchange }), "The detectors disagree"),
  );
  fill(root, filters, gallery.element);
  await gallery.start(filter);
}

class Gallery {
  constructor(signal) {
    this.signal = signal;
    [this.grid, this.foot, this.tally] = [h(".grid", { role: "listbox", ariaMultiSelectable: true }), h(".foot"), h("span.note.grow")];
    this.panel = new DefectPanel(null, "The defect under the cursor is shown here.");
    const reviewer = new Reviewer({ changed: (...change) => this.repaint(...change), decided: (done) => this.advance(done) });
    const targets = () => (this.selected.size ? [...this.selected] : this.defects.slice(this.at, this.at + 1));
    const selectAll = () => this.select(this.selected.size ? [] : this.defects);
    this.all = h("button", { onclick: () => (this.all.blur(), selectAll()) });
    const help = h("span.note.keys", "Arrows move · Space selects · Shift extends");
    const bar = h(".row.bar", reviewer.buttons(targets), this.all, this.tally, help);
    this.element = h("", bar, h(".split", h("", this.grid, this.foot), this.panel.element));
    const columns = () => getComputedStyle(this.grid).gridTemplateColumns.split(" ").length;
    onKeys({
      ...reviewer.keys(targets),
      ArrowLeft: (event) => this.move(this.at - 1, event),
      ArrowRight: (event) => this.move(this.at + 1, event),
      ArrowUp: (event) => this.move(this.at - columns(), event),
      ArrowDown: (event) => this.move(this.at + columns(), event),
      " ": () => this.defects.length && this.toggle(this.defects[this.at]),
      a: selectAll,
      Escape: () => this.select([]),
      Enter: () => this.defects.length && (location.hash = link("defect", { id: this.defects[this.at].id })),
    }, signal);
    this.watcher = new IntersectionObserver(([{ isIntersecting }]) => isIntersecting && this.more(), { rootMargin: "300px" });
    signal.addEventListener("abort", () => this.watcher.disconnect());
  }

  async start(filter) {
    const review = filter.review === "all" ? "" : filter.review;
    Object.assign(this, { defects: [], cards: new Map(), selected: new Set(), at: 0, anchor: 0 });
    this.paging = { query: { ...filter, review, limit: PAGE } };
    fill(this.grid);
    this.panel.show(null);
    this.count();
    await this.more();
  }

  async more() {
    const { paging } = this;
    if (paging.isBusy || paging.query.cursor === null) return;
    paging.isBusy = true;
    this.watcher.disconnect();
    fill(this.foot, h("p.empty", "Loading…"));
    const page = await get("defects", paging.query, this.signal).catch((error) => ({ error }));
    paging.isBusy = false;
    if (paging !== this.paging) return;
    if (page.error) {
      const again = h("button", { onclick: () => this.more() }, "Try again");
      return fill(this.foot, h("p.empty", `Defects cannot be listed: ${page.error.message} `, again));
    }
    paging.query.cursor = page.next;
    const isFirst = !this.defects.length;
    for (const defect of page.items) this.add(defect);
    const nothing = paging.query.review === "unreviewed" ? "Nothing is waiting for review with these filters." : "No defect matches these filters.";
    fill(this.foot, !page.next && h(this.defects.length ? "p.note" : "p.empty", this.defects.length ? "That is all of them." : nothing));
    if (page.next) this.watcher.observe(this.foot);
    if (isFirst) this.move(0);
    this.count();
  }

  add(defect) {
    const index = this.defects.push(defect) - 1;
    const onclick = (event) => {
      if (event.ctrlKey || event.metaKey || event.target.matches(".tick")) this.toggle(defect);
      this.move(index, event);
    };
    const ondblclick = (event) => event.target.matches(".tick") || (location.hash = link("defect", { id: defect.id }));
    const card = h(".card", { role: "option", onclick, ondblclick }, thumbnail(defect), h(".tick", { title: "Select" }), h(".caption"));
    this.cards.set(defect, card);
    this.grid.append(card);
    this.paint(defect);
  }

  paint(defect) {
    const card = this.cards.get(defect);
    if (!card) return;
    card.dataset.review = defect.review?.decision ?? "";
    card.ariaSelected = this.selected.has(defect);
    const alone = defect.detectors.length === 1 && `${defect.detectors[0].replace("cnn", "CNN")} only`;
    const finding = [number(defect.score, 2), alone].filter(Boolean).join(" · ");
    fill(card.lastChild, stamp(defect), h("b", classOf(defect)), h("", size(defect)), h("", finding));
  }

  repaint(defects, { isUndo }) {
    for (const defect of defects) this.paint(defect);
    if (isUndo && this.cards.has(defects[0])) this.move(this.defects.indexOf(defects[0]));
    this.panel.refresh();
    this.count();
  }

  /** On to the next defect that has no review, or else just the next. */
  advance(done) {
    const last = this.defects.findLastIndex((defect) => done.includes(defect));
    const next = this.defects.findIndex((defect, index) => index > last && !defect.review);
    this.select([]);
    this.move(next < 0 ? last + 1 : next);
  }

  move(index, { shiftKey } = {}) {
    if (!this.defects.length) return;
    this.cards.get(this.defects[this.at]).classList.remove("current");
    this.at = Math.max(0, Math.min(index, this.defects.length - 1));
    if (shiftKey) this.select(this.defects.slice(Math.min(this.anchor, this.at), Math.max(this.anchor, this.at) + 1));
    else this.anchor = this.at;
    const card = this.cards.get(this.defects[this.at]);
    card.classList.add("current");
    card.scrollIntoView({ block: "nearest" });
    this.panel.show(this.defects[this.at]);
  }

  toggle(defect) {
    this.select(this.defects.filter((each) => this.selected.has(each) !== (each === defect)));
  }

  select(defects) {
    const touched = [...this.selected, ...defects];
    this.selected = new Set(defects);
    for (const defect of touched) this.paint(defect);
    this.count();
  }

  count() {
    const { size } = this.selected;
    const reviewed = this.defects.filter((defect) => defect.review).length;
    fill(this.all, size ? "Select none" : "Select all shown", h("kbd", { ariaHidden: true }, "A"));
    fill(this.tally, size > 0 && h("b", `${number(size)} selected · `), `${count(this.defects.length, "defect")} shown, ${number(reviewed)} reviewed`);
  }
}
