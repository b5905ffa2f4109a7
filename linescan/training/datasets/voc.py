"""Pascal VOC: an XML file for each picture."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from linescan.core.errors import InputError
from linescan.training.datasets.annotation import Annotation, Size, box_label, numbers, scale_from
from linescan.training.datasets.tree import Tree
from linescan.training.example import Label

CORNERS = ("xmin", "ymin", "xmax", "ymax")


def annotations(tree: Tree) -> Iterator[Annotation]:
    for file in tree.with_suffix(".xml"):
        # <filename> goes stale when files are renamed, so it is only the second choice.
        picture = tree.picture_for(file, file.stem)
        if picture is None and b"<annotation" not in tree.content(file):
            continue
        root = _parse(tree, file)
        if root.tag == "annotation":
            picture = picture or tree.picture_named(file, root.findtext("filename", ""))
            yield Annotation(file, picture, partial(_labels, tree.shown(file), root))


def _parse(tree: Tree, file: Path) -> Element:
    """Parse as ElementTree does, but keep each element's line."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = lambda tag, _: builder.start(
        tag, {"line": str(parser.CurrentLineNumber)}
    )
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(tree.content(file), True)
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        raise InputError(f"{tree.shown(file)}:{error.lineno}: broken XML: {reason}") from error
    except (LookupError, ValueError) as error:
        raise InputError(f"{tree.shown(file)}:1: {error}; save it as UTF-8") from error
    return builder.close()


def _labels(file: str, root: Element, size: Size) -> list[Label]:
    stated = [root.findtext(f"size/{side}", "").strip() or "0" for side in Size._fields]
    scale = scale_from(file, Size(*map(round, numbers(f"{file}: <size>", stated))), size)
    return [
        _label(f"{file}:{item.get('line')}", item, scale, size) for item in root.findall("object")
    ]


def _label(where: str, item: Element, scale: float, size: Size) -> Label:
    name = item.findtext("name", "").strip()
    texts = [item.findtext(f"bndbox/{corner}", "").strip() for corner in CORNERS]
    if not (name and all(texts)):
        raise InputError(f"{where}: an object needs a name, and a bndbox with {', '.join(CORNERS)}")
    corners = np.sort(np.reshape(numbers(where, texts), (2, 2)), axis=0)
    # VOC counts pixels from 1 and includes both ends. Tools that write decimals measure from 0.
    if all(map(str.isdigit, texts)) and corners.min() > 0:
        corners[0] -= 1
    return box_label(where, name, corners * scale, size)
