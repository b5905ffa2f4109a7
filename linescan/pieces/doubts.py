"""Doubts are kept as codes. The sentences are for display alone, and may be reworded freely."""

from collections.abc import Iterable

from msgspec.structs import replace

from linescan.core.events import Piece
from linescan.core.piece import Doubt

_SENTENCES: dict[str, str] = {
    "running": "it has not ended",
    "cut_short": "inspection stopped before the piece ended",
    "interrupted": "the sender restarted, and an unknown length was not inspected",
    "lost_before": "lines were lost where it began, and some may be its own",
    "lost_after": "lines were lost where it ended, and some may be its own",
    "rejected": "a frame was rejected, and no line numbers show that nothing was lost",
    "no_frames": "the surface moved, and no frames came",
    "encoder_stuck": "the picture changed while the encoder stood still, so positions are in doubt",
    "seam_unscored": "the lines on both sides of a seam could not be scored together",
    "wrong_recipe": "it was named too late to be scored by its own recipe",
    "store_failed": "the store failed before it had all of this piece",
    "unreadable": "some of its events cannot be read from the store",
    "pruned": "retention has dropped some of its events",
    "held_before": "it was held before that",
}


def sentence(doubt: str) -> str:
    return _SENTENCES.get(doubt, doubt)


def doubted(piece: Piece, *doubts: Doubt) -> Piece:
    return inheriting(piece, doubts)


def inheriting(piece: Piece, doubts: Iterable[str]) -> Piece:
    return replace(piece, doubts=tuple(dict.fromkeys([*piece.doubts, *doubts])))


def cleared(piece: Piece, *doubts: Doubt) -> Piece:
    return replace(piece, doubts=tuple(doubt for doubt in piece.doubts if doubt not in doubts))
