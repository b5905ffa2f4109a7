"""What the names of folders, files and classes say."""

import re
import unicodedata
from collections.abc import Collection
from pathlib import Path
from urllib.parse import unquote

_CLEAN = re.compile(
    "clean|good|ok|okay|pass|normal|originals?|backgrounds?|negatives?|intact|flawless|faultless"
    "|(mt|defect)?free|(no|non|not|un|without)(defect(s|ive)?|damaged?)"
)
_DEFECTIVE = re.compile("defect(s|ive)?|damaged?|bad|ng|nok|faulty|fail|reject|anomal.*|abnormal")
_SPLIT = re.compile("(train|val|test)(ing|val|id|idation)?")
_BRANCH = re.compile(f"(jpeg)?images?|imgs?|pictures|photos|frames|{_SPLIT.pattern}")
_LAYOUT = re.compile(f"{_BRANCH.pattern}|data|dataset|set|obj|default|export")
_LABEL_STUDIO = re.compile("^[0-9a-f]{8}(-|__)")
_ROBOFLOW = re.compile(r"(.+?)(_(jpe?g|png|bmp|tiff?))?\.rf\.[0-9a-z]+", re.IGNORECASE)


def folded(name: str) -> str:
    """Make a name the same whichever file system it has passed through."""
    return unicodedata.normalize("NFC", name).casefold()


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", folded(name))


def plain(name: str) -> str:
    """Drop case and punctuation, so that `No defect` is `no_defect`."""
    return re.sub(r"[\W_]", "", folded(name))


def means_clean(name: str, clean_classes: Collection[str] = ()) -> bool:
    meaning = "".join(word for word in words(name) if not _LAYOUT.fullmatch(word))
    return bool(_CLEAN.fullmatch(meaning)) or plain(name) in map(plain, clean_classes)


def means_defective(name: str) -> bool:
    return any(map(_DEFECTIVE.fullmatch, words(name))) and not means_clean(name)


def is_layout(name: str) -> bool:
    """Say whether a folder's name, such as `images` or `train2017`, is no class."""
    return bool(words(name)) and all(map(_LAYOUT.fullmatch, words(name)))


def is_branch(name: str) -> bool:
    """Say whether a folder is by its name only one part of a data set."""
    return bool(words(name)) and all(map(_BRANCH.fullmatch, words(name)))


def split_of(parts: Collection[str]) -> set[str]:
    return {found[1] for word in words(" ".join(parts)) if (found := _SPLIT.fullmatch(word))}


def original_stem(picture: Path) -> str:
    """Roboflow saves each augmented copy of `a.jpg` as `a_jpg.rf.<hash>.jpg`."""
    copy = _ROBOFLOW.fullmatch(picture.stem)
    return copy[1] if copy else picture.stem


def as_uploaded(stem: str) -> str:
    """Label Studio puts a hash before a picture's name, and may quote it as in a URL."""
    return unquote(_LABEL_STUDIO.sub("", stem)).replace("\\", "/").rpartition("/")[2]


def name_prefix(picture: Path) -> str:
    return original_stem(picture).rpartition("_")[0]
