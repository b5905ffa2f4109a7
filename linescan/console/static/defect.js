// One defect: its pictures and all that is known of it, as a page or beside other views.

import { address, get } from "./api.js";
import { facts, fill, h, link, onKeys } from "./dom.js";
import { cameraName, classOf, moment, number, pieceName, place, size } from "./format.js";
import { Reviewer } from "./reviewer.js";

const SIGNS = { confirmed: "✓", rejected: "✕", reclassified: "⇄" };

export function thumbnail(defect, side = 192, light = null) {
  const src = address(`defects/${defect.id}/picture`, { side, light });
  const onerror = () => image.replaceWith(h(".picture.note", "No picture"));
  const image = h("img.picture", { loading: "lazy", draggable: false, alt: classOf(defect), onerror, src });
  return image;
}

export const stamp = ({ review }) => review && h(`span.badge.${review.decision}`, `${SIGNS[review.decision]} ${review.decision}`);

export async function defectView(root, { id }, signal) {
  const detail = await get(`defects/${encodeURIComponent(id)}`, {}, signal);
  const reviewer = new Reviewer({ changed: () => panel.refresh() });
  const panel = new DefectPanel(reviewer);
  panel.element.classList.add("wide");
  fill(root, panel.element);
  await panel.show(detail.defect, detail);
  onKeys(reviewer.keys(() => panel.targets), signal);
}

export class DefectPanel {
  /** Without a reviewer it has no buttons. */
  constructor(reviewer, hint) {
    [this.pictures, this.title, this.facts] = [h(".pictures"), h(".row"), h(".details")];
    this.buttons = reviewer && h(".actions", reviewer.buttons(() => this.targets));
    this.hint = h("p.note", hint);
    this.element = h("aside.panel", this.hint);
  }

  get targets() {
    return this.defect ? [this.defect] : [];
  }

  async show(defect, detail) {
    if (defect === this.defect) return this.refresh();
    Object.assign(this, { defect, detail });
    if (!defect) return fill(this.element, this.hint);
    fill(this.element, this.pictures, h(".stack", this.title, this.buttons, this.facts));
    fill(this.pictures, h("figure", thumbnail(defect, 640)));
    this.refresh();
    detail ??= await get(`defects/${defect.id}`).catch(() => null);
    if (defect !== this.defect || !detail) return;
    this.detail = detail;
    const apart = (light) => h("figure", thumbnail(defect, 320, light), h("figcaption.note", `${light} light`));
    if (detail.picture === "colour") this.pictures.append(apart("red"), apart("blue"));
    this.refresh();
  }

  refresh() {
    const { defect, detail } = this;
    if (!defect) return;
    const { review, location: fix } = defect;
    const saw = (detector) => (defect.detectors.includes(detector) ? "found it" : "did not find it");
    const other = (id) => id && h("a", { href: link("defect", { id }) }, "open it");
    const piece = pieceName(defect.piece);
    fill(this.title, h("h2.grow", classOf(defect)), stamp(defect));
    fill(this.facts, facts(
      review && ["Reviewed", `by ${review.by}, ${moment(review.time)}`],
      ["Finding", `${defect.class}, ${number(defect.score, 3)}`],
      ["CNN", saw("cnn")],
      ["Threshold test", saw("threshold")],
      defect.detectors.includes("shape") && ["Shape", "found missing metal"],
      defect.unlisted_joint && ["Joint", "none is listed here"],
      ["Note", defect.nuisance ? "a nuisance, which holds no piece" : defect.state === "open" && "still growing"],
      ["Length × width", size(defect)],
      ["Track", defect.track],
      [defect.chainage_m != null ? "Chainage" : defect.from_head_m != null ? "From the head" : "Position", place(defect)],
      ["From the edge", defect.from_edge_mm != null && `${number(defect.from_edge_mm, 1)} mm`],
      fix && ["GNSS", `${fix.latitude.toFixed(6)}, ${fix.longitude.toFixed(6)}; fix ${number(fix.fix_age_s, 1)} s away`],
      ["Piece", detail?.piece_id ? h("a", { href: link("piece", { id: detail.piece_id }) }, piece) : piece],
      ["Camera", cameraName(defect)],
      ["Time", moment(defect.time)],
      ["Pixels", `lines ${defect.lines.join("–")}, columns ${defect.columns.join("–")}`],
      ["Model", defect.model],
      ["Calibration", defect.calibration],
      ["First sighting", other(defect.same_as)],
      ["Part of another", other(defect.merged_into)],
      ["Id", h("a", { href: link("defect", { id: defect.id }) }, defect.id)],
    ));
  }
}
