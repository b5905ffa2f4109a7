import logging
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest
import torch

from linescan.acquire.simulator import Look, simulate_rail
from linescan.core.errors import InputError
from linescan.core.geometry import Box, Span
from linescan.inference.backends.gpu.cuda import torch_network
from linescan.inference.backends.gpu.graph import prepare
from linescan.inference.engine import Shape
from linescan.inference.graph.read_chain import read_chain
from linescan.inference.graph.rewrites import dense_form
from linescan.inference.graph.write_chain import dense_network
from linescan.inference.model import load_model, save_model
from linescan.inference.scorer import Scorer
from linescan.offline.picture import defects_in
from linescan.pipeline.tiles.tiler import network_input
from linescan.training.example import Example
from linescan.training.export import model_of
from linescan.training.methods.clean_only import Recipe, train
from linescan.training.methods.clean_only.limit import alarm_limit, held_out_distances
from linescan.training.methods.clean_only.mixture import fit_mixture, score_of
from linescan.training.methods.clean_only.texture import texture_layers, textures
from linescan.training.scoring import candidates, tally
from linescan.training.simulated import example_of

SPOT = Box(Span(40, 64), Span(48, 72))
DAMAGE = {
    "dark": lambda patch: patch * 0.4,
    "bright": lambda patch: patch + 90,
    "smooth": lambda patch: np.full_like(patch, patch.mean()),
    "turned": lambda patch: patch.transpose(1, 0, 2),
    "scratched": lambda patch: patch + 90 * np.eye(len(patch))[:, :, None],
}


def brushed(seed, lines=96, width=128, channels=1, level=120):
    """A surface with grain along the lines."""
    rng = np.random.default_rng(seed)
    grain = cv2.blur(rng.normal(0, 45, (lines, width)), (1, 9))[:, :, None]
    return picture(level + grain + rng.normal(0, 2, (lines, width, channels)), f"brushed {seed}")


def picture(pixels, name="picture"):
    return Example(name, name, pixels.clip(0, 255).astype(np.uint8))


def damaged(example, change, box=SPOT):
    pixels = example.pixels.astype(float)
    patch = pixels[box.lines.slice, box.columns.slice]
    patch[:] = change(patch.copy())
    return picture(pixels, "damaged")


@cache
def brushed_model(channels=1):
    return train([brushed(seed, channels=channels) for seed in range(40)], Recipe())


def events(model, example):
    with Scorer(model) as scorer:
        return defects_in(example.frame, scorer)


def top_event(model, example):
    return max(events(model, example), key=lambda event: event.score)


def flagged(model, examples):
    with Scorer(model) as scorer:
        return sum(bool(defects_in(example.frame, scorer)) for example in examples)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_of_any_kind_is_found_in_its_place(kind, channels):
    example = damaged(brushed(100, channels=channels), DAMAGE[kind])
    event = top_event(brushed_model(channels), example)
    assert event.label == "anomaly"
    assert event.box.overlaps(SPOT)
    assert event.box.area < example.pixels[:, :, 0].size / 2


def test_a_change_of_colour_alone_is_found():
    example = damaged(brushed(100, channels=3), lambda patch: patch + np.array([25, 0, -25]))
    assert events(brushed_model(3), example)


def test_a_scratch_along_the_whole_strip_is_flagged_from_end_to_end():
    scratch = Box(Span(0, 600), Span(60, 62))
    event = top_event(brushed_model(), damaged(brushed(100, 600), DAMAGE["bright"], scratch))
    assert event.lines == scratch.lines


@pytest.mark.parametrize("gain", [0.87, 1, 1.15])
def test_most_clean_pictures_pass_even_if_the_light_changes(gain):
    unseen = [picture(brushed(seed).pixels * gain) for seed in range(100, 140)]
    assert flagged(brushed_model(), unseen) <= 8


def test_the_budget_sets_the_share_of_unseen_pictures_that_are_flagged():
    model = train([brushed(seed) for seed in range(80)], Recipe(false_alarms=0.3, looks=2))
    assert 15 <= flagged(model, map(brushed, range(100, 200))) <= 45


def test_one_defect_among_the_clean_pictures_does_not_blind_the_model():
    taught = [damaged(brushed(99), DAMAGE["bright"]), *map(brushed, range(59))]
    assert events(train(taught, Recipe(looks=1)), damaged(brushed(100), DAMAGE["smooth"]))


def test_what_lies_between_two_normal_looks_is_not_normal():
    model = train([brushed(seed, level=(40, 200)[seed % 2]) for seed in range(24)], Recipe())
    dim, between, bright = (
        flagged(model, [brushed(seed, level=level) for seed in range(100, 110)])
        for level in (40, 90, 200)
    )
    assert between == 10
    assert dim + bright <= 3


def test_cavities_are_found_on_simulated_red_and_blue_rail():
    def strip(seed, cavities):
        rail = simulate_rail(seed, 256, 128, cavities=cavities, confusers=0, look=Look())
        return example_of(rail, seed)

    model = train([strip(seed, 0) for seed in range(16)], Recipe(looks=4))
    total = tally(candidates(model, [strip(seed, 2) for seed in range(100, 108)]), 0.5)
    assert total.recall >= 0.9
    assert total.false_events <= 1


@pytest.mark.parametrize(("count", "lines", "width"), [(1, 2000, 80), (2, 200, 80), (40, 24, 24)])
def test_one_strip_or_a_few_small_pictures_are_enough(count, lines, width):
    model = train([brushed(seed, lines, width) for seed in range(count)], Recipe())
    unseen = brushed(100, lines, width)
    assert not events(model, unseen)
    assert events(model, damaged(unseen, DAMAGE["dark"], Box(Span(8, 18), Span(8, 18))))


def test_a_surface_without_any_texture_can_be_learned():
    flat = [picture(np.full((96, 128, 1), 90), str(index)) for index in range(3)]
    model = train(flat, Recipe())
    with Scorer(model) as scorer:
        plain, marked = (
            scorer.score(network_input(example.frame, model.spec))[1].max()
            for example in (flat[0], damaged(flat[0], DAMAGE["dark"]))
        )
    assert plain < model.spec.threshold < marked


def test_wide_pictures_are_shrunk_unless_the_recipe_says_otherwise():
    wide = [brushed(seed, 128, 1024) for seed in range(2)]
    assert train(wide, Recipe(looks=1)).spec.scale == 2
    assert train(wide, Recipe(looks=1, scale=1)).spec.scale == 1


@pytest.mark.parametrize("looks", [1, 5])
def test_the_network_computes_the_mixtures_distance(looks):
    spec, example = brushed_model().spec, damaged(brushed(100), DAMAGE["dark"])
    *taught, tiles = textures([*map(brushed, range(8)), example], spec)
    mixture = fit_mixture(np.concatenate(taught), looks, np.random.default_rng(0))
    with Scorer(model_of([*texture_layers(1), *mixture.layers(limit=50)], spec)) as scorer:
        scores = scorer.score(network_input(example.frame, spec))[1].ravel()
        assert scorer.why_not_dense is None
    expected = [score_of(distance, limit=50) for distance in mixture.distances(tiles)]
    np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_a_picture_is_judged_by_a_mixture_that_saw_no_copy_of_it():
    odd = picture(brushed(50).pixels.transpose(1, 0, 2))
    examples = [odd, replace(odd, name="copy"), *map(brushed, range(8))]
    measured = textures(examples, brushed_model().spec)
    first, copy, *rest = held_out_distances(examples, measured, 4, np.random.default_rng(0))
    assert min(first.min(), copy.min()) > np.concatenate(rest).max()


@pytest.mark.parametrize("pictures", [5, 30, 200])
def test_the_limit_keeps_its_budget_on_average(pictures):
    rng = np.random.default_rng(0)
    limits = np.array([alarm_limit(1 + rng.pareto(6, (pictures, 100)), 0.03) for _ in range(200)])
    passing = 1 - (1 - limits**-6.0) ** 100
    assert 0.015 < passing.mean() < 0.045


def test_the_same_pictures_give_the_same_model_and_it_survives_saving(tmp_path):
    save_model(train([brushed(seed) for seed in range(40)], Recipe()), tmp_path / "model.onnx")
    assert load_model(tmp_path).id == brushed_model().id


def test_labelled_defects_are_left_out_and_unlabelled_ones_are_named(caplog):
    clean, bad = [brushed(seed) for seed in range(40)], damaged(brushed(100), DAMAGE["dark"])
    assert train([*clean, replace(bad, picture_class="pit")], Recipe()).id == brushed_model().id
    with caplog.at_level(logging.INFO):
        train([*clean, bad], Recipe())
    assert "without them: damaged, " in caplog.text


def test_mistakes_are_named():
    with pytest.raises(InputError, match="needs pictures without defects"):
        train([replace(brushed(0), picture_class="pit")], Recipe())
    with pytest.raises(InputError, match="too little clean surface"):
        train([brushed(0, 32, 32)], Recipe())
    with pytest.raises(InputError, match="cannot start from a model"):
        train([brushed(0)], Recipe(), brushed_model())


def test_gross_damage_stands_out_from_real_clean_strip(data):
    def frames(kind):
        paths = sorted((data / "severstal" / kind).iterdir())
        return [
            picture(cv2.imread(path, cv2.IMREAD_GRAYSCALE)[:, :, None], path.name) for path in paths
        ]

    clean = frames("clean")
    model = train(clean[::2], Recipe())
    assert flagged(model, frames("gross-damage")) >= 27
    assert flagged(model, clean[1::2]) <= 7


def test_half_precision_keeps_the_scores():
    model, example = brushed_model(), damaged(brushed(100), DAMAGE["dark"])
    block = network_input(example.frame, model.spec)[None]
    layers = dense_form(
        read_chain(model.network, model.spec.tile), model.spec.tile, model.spec.stride
    )
    graph = prepare(dense_network(layers, 1), Shape(*block.shape), "float16")
    logits = torch_network(graph, torch.device("cpu"))(torch.from_numpy(block))[0]
    with Scorer(model) as scorer:
        np.testing.assert_allclose(logits.softmax(0), scorer.score(block[0]), atol=1e-2)
