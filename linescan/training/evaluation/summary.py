"""The few lines that `train` and `evaluate` both print: misses and false alarms first."""

from collections import Counter
from collections.abc import Iterator, Sequence

from linescan.core.spec import ModelSpec
from linescan.training.evaluation.figures import judged_pairs, right_count
from linescan.training.scoring import Result, tally

MOST_MISTAKES = 5  # Kinds of mistake that are listed.


def summary(results: Sequence[Result], spec: ModelSpec) -> str:
    rows = list(rows_of(results, spec))
    width = max(len(name) for name, _ in rows)
    return "\n".join(f"  {name:{width}}  {value}" for name, value in rows)


def rows_of(results: Sequence[Result], spec: ModelSpec) -> Iterator[tuple[str, str]]:
    """Name and value of each figure that means something for these pictures and this model."""
    total = tally(results)
    if spec.clean and total.defective_pictures:
        missed = total.defective_pictures - total.defective_caught
        yield "defective pictures missed", _share(missed, total.defective_pictures)
    if spec.clean and total.clean_pictures:
        yield "clean pictures flagged", _share(total.clean_with_events, total.clean_pictures)
    if spec.clean and any(result.example.labels for result in results):
        yield "defects missed", _share(total.defects - total.found, total.defects)
        yield "false events", f"{total.false_events} ({total.false_per_megapixel:.3g} a megapixel)"
        yield "F1", f"{total.f1:.3f}"
        yield "flagged over labelled area", f"{total.area_ratio:.2f}"
    if len(spec.defect_classes) > 1 and (pairs := judged_pairs(results, spec)):
        yield "right class", _share(right_count(pairs), pairs.total())
        wrong = Counter({(true, said): n for (true, said), n in pairs.items() if true != said})
        for (true, said), count in wrong.most_common(MOST_MISTAKES):
            yield f"  {true} taken for {said}", str(count)
    yield "pictures", str(len(results))


def ways_worse(new: Sequence[Result], old: Sequence[Result]) -> list[str]:
    """Compare two models' results on the same pictures."""
    after, before = tally(new), tally(old)
    mistakes = {
        "defects missed": (after.defects - after.found, before.defects - before.found),
        "false events": (after.false_events, before.false_events),
    }
    return [f"{now} {name}, not {was}" for name, (now, was) in mistakes.items() if now > was]


def _share(part: int, whole: int) -> str:
    return f"{part / max(whole, 1):.1%} ({part} of {whole})"
