"""Properties that hold however a strip is cut, paired, delayed or damaged."""

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from linescan.core.calibration import Calibration, Response
from linescan.core.events import Gap
from linescan.core.frame import Control
from linescan.inference.scorer import Scorer
from linescan.pipeline.detect import findings
from linescan.pipeline.tiles.tiler import network_input
from tests.pipeline.scenes import STEEL, Scene, dark_model, noisy
from tests.toy import Run, cut, frame, spot_model, strip

RED_BLUE = ("red", "blue")
GEOMETRIES = [(16, 4, 1), (40, 20, 5), (15, 4, 2), (8, 8, 3)]


@pytest.fixture(autouse=True)
def announce_often(monkeypatch):
    monkeypatch.setattr(findings, "ANNOUNCE_LINES", 64)


def blotchy(rng, lines, width, cell):
    """Blobs that branch, join and run off the edges. None is so bright as to be glare."""
    coarse = rng.normal(140, 70, (lines // (2 * cell) + 2, width // cell + 2, 2))
    smooth = cv2.resize(coarse, (width, lines), interpolation=cv2.INTER_LINEAR)
    return np.clip(smooth.clip(max=225) + rng.normal(0, 12, smooth.shape), 0, 255).astype(np.uint8)


def random_case(seed):
    rng = np.random.default_rng(seed)
    tile, stride, scale = GEOMETRIES[seed % len(GEOMETRIES)]
    model = spot_model(
        RED_BLUE, tile=tile, stride=stride, scale=scale, threshold=0.8, join_threshold=0.3
    )
    cell = model.spec.cell
    lines = int(rng.integers(1, min(400 * cell, 9000)))
    return rng, Scorer(model), blotchy(rng, lines, int(rng.integers(1, 12 * cell)), cell)


def interleave(rng, *queues):
    turns = rng.permutation(np.repeat(range(len(queues)), [len(queue) for queue in queues]))
    iterators = [iter(queue) for queue in queues]
    return [next(iterators[turn]) for turn in turns]


def apart(rng, pixels, **header):
    return [
        cut(pixels[:, :, [index]], lambda: int(rng.integers(1, 300)), (channel,), **header)
        for index, channel in enumerate(RED_BLUE)
    ]


@pytest.mark.parametrize("seed", range(24))
def test_frame_height_pairing_and_pauses_change_no_event(seed):
    rng, scorer, pixels = random_case(seed)
    decide = ["cnn", "threshold", "either", "both"][seed // 4 % 4]
    whole = Run(scorer, decide=decide).push(frame(pixels)).finish()

    together = cut(pixels, lambda: int(rng.choice([1, 7, 16, 256, 1000])))
    for frames in (together, interleave(rng, *apart(rng, pixels))):
        run = Run(scorer, decide=decide)
        for each in frames:
            run.push(each)
            if rng.random() < 0.5:
                run.inspector.flush()
        run.finish()
        assert run.events == whole.events
        assert run.total("agreement") == whole.total("agreement")
        assert run.total("lines") == {"inspected": len(pixels)}


@pytest.mark.parametrize("seed", range(12))
def test_defects_are_the_connected_components_of_the_whole_score_map(seed):
    _, scorer, pixels = random_case(seed)
    spec, (lines, width) = scorer.model.spec, pixels.shape[:2]
    scores = scorer.score(network_input(frame(pixels), spec))[1]
    count, labels, stats, _ = cv2.connectedComponentsWithStats(np.uint8(scores >= 0.3))
    expected = [
        (top, min(top + height, lines), left, min(left + across, width))
        for label, (left, top, across, height, _) in enumerate(stats[:count] * spec.cell)
        if label and scores[labels == label].max() >= 0.79995
    ]
    run = Run(scorer).push(frame(pixels)).finish()
    assert sorted(run.boxes) == sorted(expected)
    last = {event.id: event for event in run.events}
    assert all(event.state != "open" for event in last.values())
    assert all(event.merged_into in last for event in last.values() if event.state == "merged")


@pytest.mark.parametrize("seed", range(20))
def test_lines_add_up_when_frames_go_missing(seed):
    rng = np.random.default_rng(seed)
    queues, expected = ([], []), {}
    for stream in "abc":
        lines = int(rng.integers(1, 3000))
        arrived = np.zeros(lines, int)
        pixels = strip(lines, 20, 2)
        for queue, frames in zip(queues, apart(rng, pixels, stream=stream), strict=True):
            for each in frames:
                if rng.random() < 0.7:
                    queue.append(each)
                    arrived[each.line : each.line + len(each.pixels)] += 1
            queue.append(Control("end", stream, lines))
        expected[stream] = np.array(["lost", "unpaired", "inspected"])[arrived]

    run = Run(Scorer(spot_model(RED_BLUE))).push(*interleave(rng, *queues)).finish()

    outcomes, counts = np.unique(np.concatenate(list(expected.values())), return_counts=True)
    assert run.total("lines") == dict(zip(outcomes, counts, strict=True))
    for stream, truth in expected.items():
        gaps = [event for event in run.events if event.stream == stream]
        told = np.full(len(truth), "inspected")
        for gap in gaps:
            told[gap.lines.slice] = gap.reason
        assert (told == truth).all()
        stretches = (truth != "inspected") & (truth != np.append("", truth[:-1]))
        assert len({gap.id for gap in gaps}) == stretches.sum()


def troubled_scene(rng):
    """A wandering band, with notches and with stretches of every fault, some side by side."""
    lines, width = int(rng.integers(200, 7000)), int(rng.integers(256, 420))
    scene = Scene(lines, width, band=100, sway=rng.uniform(0, 130), stones=300, seed=rng)
    for top in rng.integers(lines, size=8):
        scene.notch(range(top, min(lines, top + rng.integers(300))), rng.integers(60), "right")
    pixels, top = scene.picture(2), 0
    for kind in rng.integers(5, size=8):
        top = (top if rng.random() < 0.3 else rng.integers(lines)) % lines
        stretch = slice(top, top + rng.choice([20, 63, 64, 200, 256, 700]))
        part, top = pixels[stretch, :, : rng.integers(1, 3)], stretch.stop
        background = noisy(scene.background[stretch], rng)
        part[:] = [part // 20, 255, part[0], background, background + STEEL // 2][kind]
    return pixels


@pytest.mark.parametrize("seed", range(12))
def test_the_surface_and_its_faults_do_not_depend_on_the_cutting(seed):
    rng = np.random.default_rng(seed)
    stride, scale = [(4, 1), (20, 5), (8, 3)][seed % 3]
    scorer = Scorer(dark_model(RED_BLUE, stride=stride, scale=scale))
    pixels = troubled_scene(rng)
    camera = {"decide": "either", "calibration": uneven(rng, pixels.shape[1]) if seed % 2 else None}
    whole = Run(scorer, **camera).push(frame(pixels)).finish()

    run = Run(scorer, **camera)
    for each in cut(pixels, lambda: int(rng.choice([1, 7, 16, 50, 300]))):
        run.push(each)
        if rng.random() < 0.6:
            run.inspector.flush()
    assert outcome(run.finish()) == outcome(whole)
    assert sum(run.total("lines").values()) == len(pixels)
    for reason, lines in whole.total("lines").items():
        gaps = [stop - start for told, start, stop in whole.gaps if told == reason]
        assert reason == "inspected" or lines == sum(gaps)


def uneven(rng, width):
    def response():
        dead = tuple(rng.choice(width, 20, replace=False).tolist())
        return Response((3.0,) * width, tuple(rng.uniform(140, 160, width).tolist()), dead)

    return Calibration(blue_lag_lines=1.5, channels={name: response() for name in RED_BLUE})


def outcome(run):
    """A gap is told anew at each pause, so only the count of its revisions may differ."""
    events = {
        event.id: replace(event, revision=0) if isinstance(event, Gap) else event
        for event in run.events
    }
    return events, run.total("lines"), run.total("agreement")
