"""The files of one data set, and which picture a label file speaks of."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from linescan.acquire.images import IMAGE_SUFFIXES
from linescan.core.errors import InputError
from linescan.files.failures import failing_to
from linescan.training.datasets.names import (
    as_uploaded,
    folded,
    is_branch,
    means_defective,
    plain,
    split_of,
)

_LABEL_FOLDER = re.compile("labels|annotations|masks?|groundtruth|gt|segmentation(class|object)")


class Tree:
    def __init__(self, path: Path, *, nested: bool = True) -> None:
        self.given = path
        whole = Path(os.path.normpath(path.absolute()))
        if not whole.exists():
            raise InputError(f"{path}: no such file or folder")
        if whole.is_file():
            whole = whole.parent  # Such as data.yaml, which stands for its data set.
            self.given = path.parent
        self.root = whole
        self.files = list(_walk(whole, set()) if nested else filter(Path.is_file, _entries(whole)))
        # `images/train` keeps its labels in `labels/train`, which the user need not name.
        self.top = self.root
        while is_branch(self.top.name):
            self.top = self.top.parent
        reach = self.root.parent if means_defective(self.root.name) else self.top
        self.files += _labels_beside(self.root, reach)
        self._by_stem: defaultdict[str, list[Path]] = defaultdict(list)
        self.pictures: list[Path] = []

    def set_pictures(self, pictures: Iterable[Path]) -> None:
        self.pictures = list(pictures)
        for picture in self.pictures:
            self._by_stem[folded(picture.stem)].append(picture)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def holds(self, file: Path) -> bool:
        return file.is_relative_to(self.root)

    def folders_of(self, file: Path) -> tuple[str, ...]:
        """The folders that lead to a file, from where the data set begins."""
        shared = len(self.top.parts)
        return file.parts[shared - (file.parts[:shared] != self.top.parts) : -1]

    def shown(self, file: Path) -> str:
        """The path as the user would write it."""
        return os.path.normpath(self.given / os.path.relpath(file, self.root))

    def picture_for(self, label_file: Path, stem: str, folders: Sequence[str] = ()) -> Path | None:
        """Of the pictures with this stem, give the one whose path is most like the label's."""
        own = (*self.folders_of(label_file), *folders)
        split = split_of(own) or (split_of([label_file.stem]) if stem != label_file.stem else set())

        def distance(picture: Path) -> tuple[int, int]:
            theirs = set(self.folders_of(picture))
            return -len(theirs & set(own)) - len(split & split_of(theirs)), len(theirs ^ set(own))

        def in_another_split(picture: Path) -> bool:
            theirs = split_of(self.folders_of(picture))
            return bool(split and theirs and split.isdisjoint(theirs))

        named = self._by_stem.get(folded(stem)) or self._by_stem.get(folded(as_uploaded(stem)), [])
        ranked = sorted((file for file in named if not in_another_split(file)), key=distance)
        if len(ranked) > 1 and distance(ranked[0]) == distance(ranked[1]):
            first, second = map(self.shown, ranked[:2])
            raise InputError(f"{self.shown(label_file)} could label {first} or {second}")
        return ranked[0] if ranked else None

    def picture_named(self, label_file: Path, name: str) -> Path | None:
        """Find a picture by a path that was written on another machine."""
        *folders, last = name.strip().replace("\\", "/").split("/")
        stem = Path(last).stem if is_picture(Path(last)) else last
        return self.picture_for(label_file, stem, folders)

    def text(self, file: Path) -> str:
        content = self.content(file)
        try:
            return content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise InputError(f"{self.shown(file)}:{line}: not UTF-8; save it as UTF-8") from error

    def content(self, file: Path) -> bytes:
        with failing_to(f"read {self.shown(file)}"):
            return file.read_bytes()


def is_picture(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES


def is_label_folder(name: str) -> bool:
    return any(_LABEL_FOLDER.fullmatch(plain(part)) for part in (name, name.rpartition("_")[2]))


def _entries(folder: Path) -> list[Path]:
    with failing_to(f"read {folder}"):
        return sorted(path for path in folder.iterdir() if not _is_hidden(path.name))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def _walk(folder: Path, above: set[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real not in above:  # Links are followed, but not in a circle.
        for path in _entries(folder):
            yield from _walk(path, above | {real}) if path.is_dir() else [path]


def _labels_beside(root: Path, top: Path) -> Iterator[Path]:
    """Give what could be labels in the folders between a data set's top and its root."""
    for folder in root.parents:
        if folder.is_relative_to(top):
            for path in _entries(folder):
                if path.is_file() and not is_picture(path):
                    yield path
                elif path.is_dir() and is_label_folder(path.name):
                    yield from _walk(path, set())
