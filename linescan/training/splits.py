"""Split pictures so that nothing learned from one side is seen again on the other."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from linescan.core.errors import InputError
from linescan.training.example import Example

Fold = tuple[list[Example], list[Example]]


def folds(examples: Sequence[Example], count: int, seed: int = 0) -> list[Fold]:
    """Give `count` pairs of (train, test), which test every picture once.

    The pictures of one source stay together, and each kind of picture is spread evenly.
    """
    sources: defaultdict[str, list[Example]] = defaultdict(list)
    for example in examples:
        sources[example.source].append(example)
    if not 2 <= count <= len(sources):
        raise InputError(f"cannot split {len(sources)} different pictures into {count} parts")
    kinds = {name: set().union(*map(_kinds, members)) for name, members in sources.items()}
    frequency = Counter(kind for held in kinds.values() for kind in held)
    rarest = {
        name: min(held, key=lambda kind: (frequency[kind], kind)) for name, held in kinds.items()
    }
    names = list(sources)
    shuffled = [names[index] for index in np.random.default_rng(seed).permutation(len(names))]
    sizes = [0] * count
    shares: defaultdict[str, list[int]] = defaultdict(lambda: [0] * count)
    fold_of = {}
    for name in sorted(shuffled, key=lambda name: -len(sources[name])):
        share = shares[rarest[name]]
        fold = fold_of[name] = min(range(count), key=lambda fold: (share[fold], sizes[fold]))
        share[fold] += len(sources[name])
        sizes[fold] += len(sources[name])
    return [
        (
            [example for example in examples if fold_of[example.source] != fold],
            [example for example in examples if fold_of[example.source] == fold],
        )
        for fold in range(count)
    ]


def set_aside(examples: Sequence[Example], parts: int, seed: int) -> Fold:
    """Set aside one of so many parts, but never all that there is of some class."""
    sources = len({example.source for example in examples})
    rest, aside = folds(examples, min(parts, sources), seed)[0]
    learned = {name for example in rest for name in main_classes(example) or [None]}
    needed = {x.source for x in aside if not learned.issuperset(main_classes(x) or [None])}
    rest += [example for example in aside if example.source in needed]
    return rest, [example for example in aside if example.source not in needed]


def main_classes(example: Example) -> set[str]:
    return {example.picture_class} if example.picture_class else example.names


def _kinds(example: Example) -> set[str]:
    """Name what a picture shows. Its shape counts too, since it tells one camera from another."""
    names = {example.picture_class or label.name for label in example.labels}
    width = example.pixels.shape[1].bit_length()
    return {f"{name}/{width}" for name in names or {example.picture_class or ""}}
