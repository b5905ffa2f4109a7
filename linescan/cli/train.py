"""`linescan train`: make a model from a user's pictures."""

import logging
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from linescan.cli.options import AssumeClean, Bits, CleanClasses
from linescan.core.errors import InputError

log = logging.getLogger(__name__)


def train(
    out: Annotated[Path, Option(help="The model to write, such as MODEL.onnx.")],
    data: Annotated[
        list[Path] | None,
        Argument(help="Labelled pictures: class folders, VOC, YOLO, COCO, masks or a state_dir."),
    ] = None,
    recipe: Annotated[Path | None, Option(help="A TOML file of settings.")] = None,
    method: Annotated[
        str | None,
        Option(
            help="supervised, clean-only, rail-paper or steel-paper. By default, the data decides."
        ),
    ] = None,
    backbone: Annotated[
        str | None, Option(help="The verifier's: a name that timm knows, a folder, or none.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change one setting. May be repeated."),
    ] = None,
    clean_only: Annotated[
        bool, Option("--clean-only", help="Learn good surface from pictures without labels.")
    ] = False,
    start: Annotated[
        str | None, Option("--from", metavar="MODEL", help="A model to go on from.")
    ] = None,
    hold_out: Annotated[
        float | None, Option(help="The share to measure on, and not learn from: 0.2 by default.")
    ] = None,
    folds: Annotated[
        int | None, Option(min=2, help="Cross-validate instead, then learn from everything.")
    ] = None,
    false_alarms: Annotated[
        float | None, Option(help="The share of clean pictures that may raise an event.")
    ] = None,
    false_per_megapixel: Annotated[
        float | None, Option(help="The false events that a megapixel may raise.")
    ] = None,
    clean_class: CleanClasses = None,
    assume_clean: AssumeClean = False,
    bits: Bits = None,
    seed: Annotated[int | None, Option(help="For the split and for training.")] = None,
) -> None:
    """Train a model on your pictures, and measure it on some that it has not seen."""
    from linescan.inference.model import load_model, save_model
    from linescan.training import plan, recipes
    from linescan.training.datasets import read_dataset
    from linescan.training.evaluation.summary import summary, ways_worse
    from linescan.training.scoring import results_of
    from linescan.training.simulated import simulated_examples

    if clean_only and method not in (None, "clean-only"):
        raise InputError(f"give either --clean-only or --method {method}")
    options = {
        "method": "clean-only" if clean_only else method,
        "backbone": backbone,
        "hold_out": hold_out,
        "false_alarms": false_alarms,
        "false_per_megapixel": false_per_megapixel,
        "seed": seed,
    }
    settings = {"name": _name_of(out)} | (recipes.read_recipe(recipe) if recipe else {})
    settings |= {key: value for key, value in options.items() if value is not None}
    settings = recipes.overridden(settings, assignments or ())
    chosen = recipes.plan_of(settings)
    if not data and not chosen.simulate:
        raise InputError("give a folder of pictures to train on")
    _check_writable(out)
    recipes.require_torch()
    trainer = recipes.trainer_for(settings) if chosen.method else None
    earlier = load_model(start) if start else None

    examples = []
    if data:
        clean = [*chosen.ignore, *(clean_class or ()), *(earlier.spec.clean[:1] if earlier else ())]
        examples += read_dataset(data, bits, clean, assume_clean or chosen.method == "clean-only")
    if simulate := chosen.simulate:
        examples += simulated_examples(simulate.count, simulate.seed, simulate.flawed)
    examples = plan.renamed(examples, chosen.rename)
    log.info("Read %s", plan.describe(examples))
    if trainer is None:
        has_defects = any(not example.is_clean or example.reviewed for example in examples)
        name = "supervised" if has_defects else "clean-only"
        log.info("Using the method %s", name)
        trainer = recipes.trainer_for(settings | {"method": name})

    results = plan.cross_validate(trainer, examples, earlier, folds, chosen.seed) if folds else []
    taught, held = plan.hold_out(examples, 0 if folds else chosen.hold_out, chosen.seed)
    model = trainer.train(taught, earlier)
    if nuisance := chosen.nuisance or (earlier and earlier.spec.nuisance):
        model = model.with_spec(nuisance=nuisance)
    save_model(model, out)
    results += results_of(model, held)
    print(f"Wrote {out}: {model.id}, with the classes {', '.join(model.spec.classes)}")
    if results:
        print(f"Cross-validation in {folds} folds" if folds else "Held-out pictures")
        print(summary(results, model.spec))
    if earlier and results:
        before = results_of(earlier, [result.example for result in results])
        print(f"The same with {earlier.id}\n{summary(before, earlier.spec)}")
        if worse := ways_worse(results, before):
            log.warning("The new model is worse than %s: %s", earlier.id, "; ".join(worse))


def _name_of(out: Path) -> str:
    return (out.stem == "model" and out.resolve().parent.name) or out.stem


def _check_writable(out: Path) -> None:
    """Fail now, and not after minutes of training."""
    try:
        if out.is_dir() or out.suffix.lower() != ".onnx":
            raise InputError(f"--out is {out}; give a file name that ends in .onnx")
        existing = next(folder for folder in out.absolute().parents if folder.exists())
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from error
