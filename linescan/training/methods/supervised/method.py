"""Keep some pictures back, teach the screen and then the verifier, and set the thresholds."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from linescan.core.spec import ModelSpec, VerifierSpec
from linescan.inference.model import Model
from linescan.training.example import Example
from linescan.training.export import export
from linescan.training.fit_detector import fit_detector
from linescan.training.methods.supervised import coarse, thresholds
from linescan.training.methods.supervised.backbone import DEFAULT_BACKBONE, VerifierNetwork
from linescan.training.methods.supervised.canvas import canvas_of
from linescan.training.methods.supervised.design import design, with_close_ups_told_apart
from linescan.training.methods.supervised.earlier import EarlierVerifier
from linescan.training.methods.supervised.learning import CROP, PATCH, Teacher
from linescan.training.methods.supervised.places import Places
from linescan.training.methods.supervised.recipe import NO_BACKBONE, Recipe
from linescan.training.networks import Layers, network_from, strided_network
from linescan.training.quantise import graph_of, quantised

# Steps for each picture; the fewest; and the most.
SCREEN_STEPS = 8, 2000, 6000
VERIFIER_STEPS = 5, 1000, 5000
COARSE_STEPS = 4, 1000, 4000
FURTHER_STEPS = 4, 300, 2000  # For each network of a model that training starts from.
RARITY = 4.0  # The log odds against a defect, before the screen has learned anything.

log = logging.getLogger(__name__)


def train(examples: Sequence[Example], recipe: Recipe, start: Model | None = None) -> Model:
    examples = with_close_ups_told_apart(examples, recipe)
    spec, layers = design(examples, recipe, start)
    log.info(
        "Learning %s at scale %d, in cells of %d px",
        *(", ".join(spec.defect_classes), spec.scale, spec.cell),
    )
    if not spec.clean:
        log.warning(
            "No picture is clean, so the model can name a defect but cannot tell whether there is "
            "one: it will flag all that it sees. Add a folder `clean` to inspect with it"
        )
    coarse_design = coarse.design(examples, spec, recipe, start)
    torch.manual_seed(recipe.seed)
    rng = np.random.default_rng(recipe.seed)
    verifier = _verifier_network(spec, recipe, start)  # Now, since its download may fail.
    taught, kept_back = thresholds.keep_back(examples, spec, recipe)
    # A verifier can tell large defects by their texture, so its screen must pass them too.
    left = (
        coarse.too_large(taught, spec, coarse_design.spec) if coarse_design and not verifier else ()
    )
    canvases = [canvas_of(example, spec, left) for example in taught]
    teacher = Teacher(Places(canvases, spec, recipe, rng), spec, recipe, rng)

    def steps(usual: tuple[int, int, int]) -> int:
        each, fewest, most = FURTHER_STEPS if start else usual
        return min(max(each * len(taught), fewest), most)

    screen = network_from(start, spec.classes) if start else _fresh_screen(spec, layers)
    # With no clean class every patch is verified, and reviews show only what the screen passes.
    has_all_passed = not spec.clean or (start and all(example.reviewed for example in examples))
    if not (verifier and has_all_passed):
        count = recipe.steps or steps(SCREEN_STEPS)
        teacher.teach_screen(screen, count, is_alone=not verifier, goes_on=bool(start))
    model = export(screen, spec)
    if verifier:
        if spec.clean:
            teacher.places.search(model)
        teacher.teach_verifier(verifier, recipe.verifier_steps or steps(VERIFIER_STEPS))
        if isinstance(verifier, EarlierVerifier):
            graph = verifier.graph()
        else:
            samples = teacher.verifier_samples()
            graph = quantised(graph_of(verifier, samples[0]), samples)
        least = thresholds.screen_threshold(model, canvases, kept_back, recipe, start)
        where = VerifierSpec(
            patch=PATCH, crop=CROP, screen_threshold=least, screen_weight=recipe.screen_weight
        )
        model = model.with_verifier(graph, where)
    if coarse_design:
        goes_on = bool(start and start.coarse)
        network = (
            network_from(start.coarse_alone(), spec.classes)
            if start and goes_on
            else _fresh_screen(*coarse_design)
        )
        count = recipe.coarse_steps or steps(COARSE_STEPS)
        coarse.teach(network, taught, coarse_design.spec, recipe, count, goes_on=goes_on)
        model = coarse.added_to(model, network, coarse_design.spec, kept_back)
    threshold, join = thresholds.event_thresholds(model, kept_back, recipe, start)
    defective = [example.without(spec.clean) for example in examples]
    detector = start.spec.detector if start and not kept_back else fit_detector(defective, spec)
    return model.with_spec(threshold=threshold, join_threshold=join, detector=detector)


def _fresh_screen(spec: ModelSpec, layers: Layers) -> nn.Sequential:
    network = strided_network(len(spec.channels), len(spec.classes), layers)
    network[-1].get_parameter("bias").data[: len(spec.clean[:1])] = RARITY
    return network


def _verifier_network(spec: ModelSpec, recipe: Recipe, start: Model | None) -> nn.Module | None:
    if start and recipe.backbone is None:
        return EarlierVerifier(start, spec.classes) if start.verifier else None
    if recipe.backbone == NO_BACKBONE:
        return None
    return VerifierNetwork(recipe.backbone or DEFAULT_BACKBONE, spec)
