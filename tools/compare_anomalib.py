"""Compare clean-only training with anomalib's PaDiM and PatchCore on Severstal frames.

    python tools/compare_anomalib.py DATA/severstal [--methods linescan padim patchcore]

The folder holds clean/, gross-damage/ and defective/. Each is cut in two by taking alternate file
names. Every method learns from the clean frames of one half and is scored on all of the other.
anomalib is no dependency of linescan: install it beside linescan in an environment of its own.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from threadpoolctl import threadpool_limits

from linescan.inference.engine import EngineOptions
from linescan.inference.scorer import Scorer
from linescan.offline.picture import defects_in
from linescan.training.datasets import read_dataset
from linescan.training.example import Example
from linescan.training.methods import clean_only

KINDS = ("clean", "gross-damage", "defective")
HALVES = {"design": slice(0, None, 2), "check": slice(1, None, 2)}
CLEAN_SHARE = 0.05
SCALE = 3  # What linescan chooses for these frames, so that all methods see the same pixels.
BACKBONE = "resnet18.a1_in1k"
CORESET_SHARE = 0.01
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HEADINGS = (
    "Method",
    "Half scored",
    "AUROC, damaged",
    "Damaged at 5 %",
    "Defective at 5 %",
    "Clean, damaged and defective at its own threshold",
    "Training, s",
    "Mpx/s",
)

# What scores a frame, and the threshold if the method has set one from clean frames alone.
Trained = tuple[Callable[[Example], float], float | None]


def train_linescan(clean: list[Example]) -> Trained:
    model = clean_only.train(clean, clean_only.Recipe())
    # Events below the threshold are raised too, so that frames can be ranked.
    lowered = model.with_spec(threshold=model.spec.extent_threshold)
    scorer = Scorer(lowered, EngineOptions(backend="cpu"))

    def score(example: Example) -> float:
        return max((event.score for event in defects_in(example.frame, scorer)), default=0)

    return score, model.spec.threshold


def train_padim(clean: list[Example]) -> Trained:
    from anomalib.models.image.padim.torch_model import PadimModel

    network = PadimModel(BACKBONE, n_features=100)
    return _train_anomalib(network, network.fit, clean)


def train_patchcore(clean: list[Example]) -> Trained:
    from anomalib.models.image.patchcore.torch_model import PatchcoreModel

    network = PatchcoreModel(["layer2", "layer3"], BACKBONE)
    return _train_anomalib(network, partial(network.subsample_embedding, CORESET_SHARE), clean)


METHODS = {"linescan": train_linescan, "padim": train_padim, "patchcore": train_patchcore}


def _train_anomalib(
    network: torch.nn.Module, finish: Callable[[], None], clean: list[Example]
) -> Trained:
    network.train()
    network.feature_extractor.eval()
    for example in clean:
        network(_imagenet_input(example))
    finish()
    network.eval()
    return lambda example: float(network(_imagenet_input(example)).pred_score), None


def _imagenet_input(example: Example) -> torch.Tensor:
    lines, width = example.pixels.shape[:2]
    size = width // SCALE, lines // SCALE
    grey = cv2.resize(example.pixels[:, :, 0], size, interpolation=cv2.INTER_AREA)
    colour = (grey[:, :, None] / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
    return torch.from_numpy(colour).float().permute(2, 0, 1)[None]


def measure(method: str, taught: list[Example], scored: list[list[Example]]) -> list[str]:
    """Give the figures of one row. `scored` holds the frames of each of KINDS."""
    torch.manual_seed(0)
    started = time.process_time()
    score, threshold = METHODS[method](taught)
    trained = time.process_time()
    clean, damaged, defective = kinds = [np.array([*map(score, frames)]) for frames in scored]
    seconds = time.process_time() - trained
    pixels = sum(example.pixels[:, :, 0].size for frames in scored for example in frames)
    auroc = (np.sign(damaged[:, None] - clean).mean() + 1) / 2
    # A point on the ROC curve: it is read off the scored frames, and is no usable threshold.
    limit = np.sort(clean)[-1 - int(CLEAN_SHARE * len(clean))]
    return [
        f"{auroc:.3f}",
        _count(damaged > limit),
        _count(defective > limit),
        ", ".join(_count(scores >= threshold) for scores in kinds) if threshold else "",
        f"{trained - started:.0f}",
        f"{pixels / seconds / 1e6:.1f}",
    ]


def _count(flags: np.ndarray) -> str:
    return f"{flags.sum()}/{len(flags)}"


def _print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("severstal", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    arguments = parser.parse_args()
    threadpool_limits(1)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    cv2.setNumThreads(1)
    folders = [read_dataset([arguments.severstal / kind], assume_clean=True) for kind in KINDS]
    folders = [sorted(frames, key=lambda example: example.name) for frames in folders]
    halves = {name: [frames[half] for frames in folders] for name, half in HALVES.items()}
    _print_row(*HEADINGS)
    _print_row(*["---"] * len(HEADINGS))
    for method in arguments.methods:
        for scored, taught in zip(halves, reversed(halves), strict=True):
            _print_row(method, scored, *measure(method, halves[taught][0], halves[scored]))


if __name__ == "__main__":
    main()
