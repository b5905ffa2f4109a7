"""The verifier's network: the early part of a pretrained backbone, and a small head."""

import logging
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from linescan.core.errors import LinescanError, ModelError
from linescan.core.spec import ModelSpec

DEFAULT_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
STRIDES = (2, 4, 8, 16)  # Of the maps that may be used. Deeper ones cost much, and add little.
HEAD_WIDTH = 96
RARITY = 2.0  # The log odds against a defect, before anything is learned.
# A crop's levels are divided by this share of their mean, and this much more.
CONTRAST, DARKEST = 0.2, 6


class VerifierNetwork(nn.Module):
    """Maps crops, with levels from 0 to 255, to logits for each of their cells."""

    def __init__(self, backbone: str, spec: ModelSpec) -> None:
        super().__init__()
        if spec.stride not in STRIDES:
            raise ModelError(
                f"a verifier needs cells of 2, 4, 8 or 16 px, and these layers step by "
                f'{spec.stride}; change them, or set backbone = "none"'
            )
        strides = STRIDES[STRIDES.index(spec.stride) :]
        self.backbone, widths = _load(backbone, len(spec.channels), strides)
        self.laterals = nn.ModuleList(
            _lateral(width, stride // spec.stride)
            for width, stride in zip(widths, strides, strict=True)
        )
        self.context = nn.Conv2d(widths[-1], HEAD_WIDTH, 1)
        self.head = nn.Conv2d(HEAD_WIDTH, len(spec.classes), 1)
        self.head.get_parameter("bias").data[: len(spec.clean)] = RARITY

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = pixels.float()
        level = pixels.mean(dim=(2, 3), keepdim=True)
        maps = self.backbone((pixels - level) / (CONTRAST * level + DARKEST))
        joined = self.context(nn.functional.adaptive_avg_pool2d(maps[-1], 1))
        for lateral, features in zip(self.laterals, maps, strict=True):
            joined = joined + lateral(features)
        logits: Tensor = self.head(joined.relu())
        return logits


def _lateral(width: int, factor: int) -> nn.Module:
    """Bring a map to the head's width, and to the size of the cells."""
    layer = nn.Conv2d(width, HEAD_WIDTH * factor**2, 1, bias=False)
    # The cells under one feature start out alike, and learn their differences.
    layer.weight.data = layer.weight.data[:HEAD_WIDTH].repeat_interleave(factor**2, 0)
    spread = [nn.PixelShuffle(factor)] if factor > 1 else []
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels), *spread)


def _load(name: str, channels: int, strides: tuple[int, ...]) -> tuple[nn.Module, list[int]]:
    try:
        import timm
    except ImportError as error:
        raise LinescanError("a verifier needs timm: pip install 'linescan[train]'") from error
    for chatty in ("timm", "httpx", "httpx2", "huggingface_hub"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    source = f"local-dir:{name}" if Path(name).is_dir() else name.removeprefix("timm/")
    indices = tuple(STRIDES.index(stride) for stride in strides)
    try:
        network: Any = timm.create_model(
            source, pretrained=True, features_only=True, in_chans=channels, out_indices=indices
        )
    except Exception as error:  # timm, the hub and the file readers share no narrower base.
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0][:100]
        raise ModelError(
            f"cannot get the backbone {name} ({reason}); with no network, copy its folder from "
            "Hugging Face and give --backbone FOLDER, or do without by --backbone none"
        ) from error
    if tuple(network.feature_info.reduction()) != strides:
        raise ModelError(f"the backbone {name} does not have maps at strides 2, 4, 8 and 16")
    return network, network.feature_info.channels()
