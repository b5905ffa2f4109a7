"""Measure `rail` and `rail-grey` for their cards.

python tools/measure_rail_models.py rail --km 1       # simulated rail that training never saw
python tools/measure_rail_models.py flaws             # rougher and otherwise lit, by kind and size
python tools/measure_rail_models.py grey DATA/rsdds   # cross-validates the recipe
python tools/measure_rail_models.py speed             # beside the rail paper's network
"""

import json
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import typer

from linescan.acquire.simulator import MM_PER_PIXEL, Look, Strip, simulate_rail
from linescan.core.geometry import Box
from linescan.core.spec import ModelSpec
from linescan.inference.graph.layers import Convolution
from linescan.inference.graph.read_chain import read_chain
from linescan.inference.model import SHIPPED, Model, load_model
from linescan.inference.scorer import Scorer
from linescan.offline.picture import defects_in
from linescan.pipeline.tiles.preprocess import normalise
from linescan.training import simulated
from linescan.training.datasets import read_dataset
from linescan.training.export import model_of
from linescan.training.fit_detector import CORE, flagged
from linescan.training.patches import balanced_patches, middle
from linescan.training.plan import cross_validate, renamed
from linescan.training.progress import progress
from linescan.training.recipes import plan_of, read_recipe, trainer_for
from linescan.training.scoring import Tally, match, tally

UNSEEN = 20_000_000  # The first seed. Training counts up from 0.
LINES, WIDTH = 2048, 320
RADII = (2, 5, 10, 20, 40, 70)  # Each row of bowls starts at one.
RSDDS_TYPES = {160: "Type I", 55: "Type II"}  # By width.

app = typer.Typer(add_completion=False, help=__doc__)


@app.command()
def rail(model: str = "rail", km: float = 1, strips: int = 600, seed: int = UNSEEN) -> None:
    """Events on KM of rail, a new look each strip, and patch errors on STRIPS crowded strips."""
    with Scorer(load_model(model)) as scorer:
        show("patches", patch_errors(scorer, range(seed, seed + strips)))
        count = round(km * 1e6 / MM_PER_PIXEL / LINES)
        show("events", events(scorer, range(seed + strips, seed + strips + count)))


@app.command()
def flaws(model: str = "rail", strips: int = 300, seed: int = UNSEEN, harsh: bool = True) -> None:
    """Each strip has 6 flaws and 4 large confusers, beside the usual cavities and confusers."""
    results, rows = [], defaultdict[str, list[list[float]]](list)
    with Scorer(load_model(model)) as scorer:
        for own in progress(range(seed, seed + strips), "Inspecting"):
            strip = flawed_strip(own, harsh=harsh)
            example = simulated.example_of(strip, own)
            found = defects_in(example.frame, scorer)
            results.append(match(example, found))
            for kind, box in [*strip.flaws, *(("cavity", box) for box in strip.cavities)]:
                over = [event.box.area for event in found if event.box.overlaps(box)]
                rows[row_of(kind, box)].append([len(over), max(over, default=0) / box.area])
    show("all", figures(tally(results)))
    for title, row in sorted(rows.items()):
        told, sizes = np.transpose(row)
        low, median, high = np.quantile(sizes[told > 0] if told.any() else 0, [0.05, 0.5, 0.95])
        shares = {"found": np.mean(told > 0), "as_one_event": np.mean(told == 1)}
        show(title, {"count": len(row), **shares, "area_5%": low, "area": median, "area_95%": high})


@app.command()
def grey(rsdds: Path, recipe: Path = SHIPPED / "rail-grey/recipe.toml", folds: int = 5) -> None:
    """Each fold's model sets its thresholds without that fold."""
    settings = read_recipe(recipe)
    examples = renamed(read_dataset([rsdds]), plan_of(settings).rename)
    results = cross_validate(trainer_for(settings), examples, None, folds, seed=0)
    for width, title in RSDDS_TYPES.items():
        show(title, figures(tally(x for x in results if x.example.pixels.shape[1] == width)))


@app.command()
def speed(rounds: int = 30) -> None:
    """The networks alone, in dense form, on one core. The best of each counts."""
    paper = load_model("rail16")
    for name, reference in (("rail", paper), ("rail-grey", on_one_channel(paper))):
        with Scorer(load_model(name)) as ours, Scorer(reference) as theirs:
            rates = np.max([(rate(ours), rate(theirs)) for _ in range(rounds)], axis=0)
        show(name, {"mpx_per_s": rates[0], "paper": rates[1], "time": rates[1] / rates[0]})


def flawed_strip(seed: int, *, harsh: bool) -> Strip:
    look = harsh_look(np.random.default_rng(seed)) if harsh else None
    return simulate_rail(seed, LINES, WIDTH, flaws=6, large_confusers=4, look=look)


def harsh_look(rng: np.random.Generator) -> Look:
    """Its roughness, and its lamps' height and balance, lie outside all that training drew."""
    return replace(
        Look.random(rng),
        roughness=simulated.ROUGHEST * rng.uniform(1, 1.25),
        elevation=rng.choice([rng.uniform(8, 12), rng.uniform(42, 55)]),
        balance=np.exp(rng.choice([-1, 1]) * rng.uniform(0.35, 0.5)),
    )


def row_of(kind: str, box: Box) -> str:
    radius = max(span.length for span in box) / 2
    least = max((each for each in RADII if each <= radius), default=RADII[0])
    return f"bowl from radius {least:2}" if kind == "bowl" else kind


def events(scorer: Scorer, seeds: range, look: Look | None = None) -> dict[str, float]:
    total: Counter[str] = Counter()
    split = 0
    for seed in progress(seeds, "Inspecting"):
        example = simulated.example_of(simulate_rail(seed, LINES, WIDTH, look=look), seed)
        found = defects_in(example.frame, scorer)
        total.update(vars(tally([match(example, found)])))
        split += sum(sum(x.box.overlaps(label.box) for x in found) > 1 for label in example.labels)
    counts = Tally(**total)
    return {"km": counts.lines * MM_PER_PIXEL / 1e6, **figures(counts), "told_twice": split}


def patch_errors(scorer: Scorer, seeds: range) -> dict[str, float]:
    """Each cavity gives one patch. Either detector flags a patch by a hit in its central square."""
    spec = scorer.model.spec
    strips = [simulated.crowded_strip(seed) for seed in progress(seeds, "Simulating")]
    examples = list(map(simulated.example_of, strips, seeds, strict=True))
    confusers = [[box for _, box in strip.confusers] for strip in strips]
    count = 2 * sum(len(strip.cavities) for strip in strips)
    patches = balanced_patches(examples, spec, count, np.random.default_rng(0), confusers)
    tiles = middle(patches.pixels, spec.tile + CORE - spec.stride)
    scores = np.array(
        [scorer.score(normalise(tile.copy(), spec.normalisation))[1].max() for tile in tiles]
    )
    verdicts = {
        "threshold_detector": flagged(patches, spec.channels, spec.detector),
        "network_at_half": scores >= 0.5,
        "network_at_its_threshold": scores >= spec.threshold,
    }
    errors = {f"{name}_%": 100 * np.mean(x != patches.defective) for name, x in verdicts.items()}
    return {"patches": len(patches), **errors}


def on_one_channel(model: Model) -> Model:
    layers = read_chain(model.network, model.spec.tile)
    first = layers[0]
    assert isinstance(first, Convolution)
    spec: ModelSpec = model.with_spec(channels=("grey",)).spec
    return model_of([replace(first, weights=first.weights[:, :1]), *layers[1:]], spec)


def rate(scorer: Scorer, lines: int = 1024, width: int = 512) -> float:
    """Megapixels a CPU-second."""
    spec = scorer.model.spec
    shape = len(spec.channels), lines + sum(spec.margins), width + sum(spec.margins)
    block = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    began = time.process_time()
    scorer.score(block)
    return lines * width / 1e6 / (time.process_time() - began)


def figures(counts: Tally) -> dict[str, float]:
    names = "defects", "found", "false_events", "recall", "precision", "f1", "area_ratio"
    return {name: getattr(counts, name) for name in names}


def show(title: str, values: dict[str, float]) -> None:
    print(title, json.dumps({name: round(value, 4) for name, value in values.items()}), flush=True)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    app()
