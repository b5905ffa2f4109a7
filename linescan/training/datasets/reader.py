"""Decide, for each picture under one path, what is known of it.

A picture is clean only when something says so. One of which nothing is said is left out.
"""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from linescan.core.errors import InputError
from linescan.training.datasets import coco, masks, run_lengths, voc, yolo
from linescan.training.datasets.annotation import Annotation, Size
from linescan.training.datasets.folders import Folders, classes_by_file_name
from linescan.training.datasets.foreign import refuse_foreign_labels
from linescan.training.datasets.names import means_clean, means_defective, name_prefix, plain
from linescan.training.datasets.pictures import read_pages
from linescan.training.datasets.tree import Tree, is_picture
from linescan.training.example import Example, Label
from linescan.training.progress import progress

# Where boxes usually cover this much of a picture, the pictures are close-ups of one defect.
CLOSE_UP_COVER = 0.25

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    bits: int | None
    clean_classes: Collection[str]
    assume_clean: bool
    one_of_many: bool


class Reader:
    def __init__(self, path: Path, options: Options, only: Collection[str] = ()) -> None:
        """`only` names pictures that lie directly in the folder. By default all are read."""
        self._options = options
        self._tree = tree = Tree(path, nested=not only)
        mask_files = masks.mask_files(tree)
        tree.set_pictures(sorted(set(filter(is_picture, tree.files)) - set(mask_files)))
        self._wanted = [file for file in tree.pictures if not only or file.name in only]
        if not self._wanted:
            raise InputError(f"{path} holds no pictures")
        self._folders = Folders(tree, options.clean_classes, options.one_of_many)
        self._annotations: dict[Path, Annotation] = {}
        self._strays: list[Annotation] = []
        # Where formats repeat each other, those that can hold outlines come first.
        for kind in (coco, run_lengths, voc, yolo):
            self._annotations = self._by_picture(kind.annotations(tree)) | self._annotations
        # CVAT's VOC files hold the boxes alone, and its masks the polygons.
        for picture, mask in self._by_picture(masks.annotations(tree, mask_files)).items():
            boxes = self._annotations.get(picture)
            self._annotations[picture] = _completed(boxes, mask) if boxes else mask

    def read(self) -> list[Example]:
        self._report_strays()
        if not self._annotations:
            refuse_foreign_labels(self._tree)
        annotated = [picture for picture in self._wanted if picture in self._annotations]
        labelled = {picture: self._labelled(picture) for picture in progress(annotated, "Reading")}
        label_names = {plain(label.name) for item in labelled.values() for label in item.labels}
        examples = {picture: [item] for picture, item in self._classified(labelled).items()}
        classes = self._classes_without_labels(label_names)
        for picture, name in progress(classes.items(), "Reading"):
            examples[picture] = self._pages(picture, name)
        return [example for picture in sorted(examples) for example in examples[picture]]

    def _by_picture(self, annotations: Iterator[Annotation]) -> dict[Path, Annotation]:
        """Gather one format's labels, and list those that have no picture."""
        found = list(annotations)
        # A file with the picture's own name outranks one that only mentions it.
        found.sort(key=lambda item: not (item.picture and item.picture.stem == item.file.stem))
        mine: dict[Path, Annotation] = {}
        for item in found:
            if item.picture is None or (item.picture in mine and _is_rival(mine, item)):
                self._strays += [item] if self._tree.holds(item.file) else []
            else:
                mine[item.picture] = (
                    _joined(mine[item.picture], item) if item.picture in mine else item
                )
        return mine

    def _report_strays(self) -> None:
        if not self._strays:
            return
        first = self._tree.shown(self._strays[0].file)
        if not self._annotations:
            raise InputError(f"{first}: none of the labels names a picture in {self._tree.given}")
        log.warning("%d sets of labels match no picture, such as in %s", len(self._strays), first)

    def _pages(self, picture: Path, picture_class: str | None = None) -> list[Example]:
        name = self._tree.shown(picture)
        pages = read_pages(Path(name), self._options.bits)
        return [
            Example(name if len(pages) == 1 else f"{name}#{page}", name, pixels, (), picture_class)
            for page, pixels in enumerate(pages, 1)
        ]

    def _labelled(self, picture: Path) -> Example:
        example, *more = self._pages(picture)
        if more:
            raise InputError(f"{example.source} has several pages, and labels cannot say which")
        annotation, folder = self._annotations[picture], self._folders.name(picture)
        labels = annotation.labels(Size(*example.pixels.shape[1::-1]))
        is_class = self._folders.says_defective(picture) and is_picture(annotation.file)
        if folder and is_class and not means_defective(folder):  # A white mask names no class.
            labels = [replace(x, name=folder) if x.name == masks.UNNAMED else x for x in labels]
        distinct = {(label.name, label.box): label for label in labels}.values()
        return replace(
            example, labels=tuple(label for label in distinct if not self._is_clean(label.name))
        )

    def _is_clean(self, name: str) -> bool:
        return means_clean(name, self._options.clean_classes)

    def _classified(self, labelled: dict[Path, Example]) -> dict[Path, Example]:
        """Give a class to each picture whose name or folder agrees with one of its boxes."""
        covers = [
            sum(label.box.area for label in example.labels) / example.pixels[:, :, 0].size
            for example in labelled.values()
            if example.labels
        ]
        close_ups = bool(covers) and np.median(covers) >= CLOSE_UP_COVER
        classified = {}
        for picture, example in labelled.items():
            areas: dict[str, int] = {}
            for label in example.labels:
                areas[label.name] = areas.get(label.name, 0) + label.box.area
            hints = (name_prefix(picture), self._folders.name(picture) or "")
            agreed = [name for hint in hints for name in areas if plain(name) == plain(hint)]
            largest = sorted(areas, key=areas.__getitem__, reverse=True) if close_ups else []
            classified[picture] = replace(example, picture_class=next(iter(agreed + largest), None))
        return classified

    def _classes_without_labels(self, label_names: set[str]) -> dict[Path, str | None]:
        """Give the class, or None for clean, of the unlabelled pictures that can be placed."""
        tree, folders = self._tree, self._folders
        rest = [picture for picture in self._wanted if picture not in self._annotations]
        # Most tools write no file for a picture in which nothing was marked. That looks just like
        # a misnamed file, so it is believed only when every label has found its picture.
        marked = {path.parent for path, item in self._annotations.items() if not item.lists_clean}
        has_labels, assume_clean = bool(self._annotations), self._options.assume_clean
        by_name = {} if has_labels or assume_clean else classes_by_file_name(rest)
        classes: dict[Path, str | None] = {}
        unmarked, unknown, assumed = [], [], set[str | None]()
        for picture in rest:
            folder, prefix = folders.name(picture), name_prefix(picture)
            if plain(folder or "") in ("unlabeled", "unlabelled") and not assume_clean:
                unknown.append(picture)
            elif folders.says_clean(picture):
                classes[picture] = None
            elif folders.says_defective(picture) or (folder and plain(folder) in label_names):
                classes[picture] = folder
            elif assume_clean:
                classes[picture] = None
                assumed.add(folder)
            elif not has_labels and (name := folder or by_name.get(picture)):
                classes[picture] = None if self._is_clean(name) else name
            elif picture.parent in marked and not self._strays and plain(prefix) not in label_names:
                classes[picture] = None
                unmarked.append(picture)
            else:
                unknown.append(picture)
        if not classes and not has_labels:
            raise InputError(
                f"{tree.given} has no labels in a known format: export them as Pascal VOC, YOLO, "
                "COCO or masks, or sort the pictures into a folder for each class and `clean`; "
                "if all show good surface, train with --clean-only"
            )
        if len(names := sorted(filter(None, assumed))) > 1:
            log.warning("all pictures in these folders count as clean: %s", ", ".join(names[:12]))
        self._warn("have no label file, unlike their neighbours, and count as clean", unmarked)
        self._warn("have no labels and are left out", unknown)
        return classes

    def _warn(self, what: str, pictures: Sequence[Path]) -> None:
        if pictures:
            first = self._tree.shown(pictures[0])
            log.warning("%d pictures %s, such as %s", len(pictures), what, first)


def _is_rival(taken: dict[Path, Annotation], item: Annotation) -> bool:
    """A VOC file whose own picture is gone may name another picture in a stale <filename>."""
    assert item.picture
    first = taken[item.picture].file
    return first.stem == item.picture.stem != item.file.stem and item.file.suffix.lower() == ".xml"


def _joined(first: Annotation, second: Annotation) -> Annotation:
    return replace(first, labels=lambda size: first.labels(size) + second.labels(size))


def _completed(boxes: Annotation, mask: Annotation) -> Annotation:
    def labels(size: Size) -> list[Label]:
        known = boxes.labels(size)
        regions = mask.labels(size)
        return known + [
            new for new in regions if not any(new.box.overlaps(old.box) for old in known)
        ]

    return replace(boxes, labels=labels)
