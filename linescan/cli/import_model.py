"""`linescan import`: turn a user's ONNX tile classifier into a model."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from linescan.core.errors import ModelError

log = logging.getLogger(__name__)


def import_model(
    network: Annotated[Path, Argument(help="An ONNX classifier of square tiles.")],
    out: Annotated[Path, Option(help="The model file to write.")],
    classes: Annotated[str, Option(help="Names in the order of its outputs: clean,scratch,pit.")],
    input_range: Annotated[
        tuple[float, float] | None,
        Option(help="What black and white were in training: 0 1, 0 255 or -1 1."),
    ] = None,
    mean: Annotated[str, Option(help="Subtracted next: one number, or one a channel.")] = "0",
    std: Annotated[str, Option(help="Divided by last: one number, or one a channel.")] = "1",
    clean_class: Annotated[
        list[str] | None,
        Option(help="A class that is no defect. By default, those named like clean or good."),
    ] = None,
    channels: Annotated[
        str | None, Option(help="In its order, such as blue,green,red. Any network can take grey.")
    ] = None,
    tile: Annotated[int | None, Option(min=1, help="Its tile size, if the file has none.")] = None,
    stride: Annotated[
        int | None, Option(min=1, help="Model pixels between tiles. By default about half a tile.")
    ] = None,
    scale: Annotated[int, Option(min=1, help="Sensor pixels to a model pixel.")] = 1,
    threshold: Annotated[float, Option(help="The score that raises an event.")] = 0.5,
    name: Annotated[str | None, Option(help="Its name in events. By default the file's.")] = None,
) -> None:
    """Turn your own ONNX tile classifier into a model, and check that its scores are unchanged."""
    from linescan.inference.importing.importer import Description, import_network
    from linescan.inference.model import save_model
    from linescan.training.datasets.names import means_clean

    if out.resolve() == network.resolve():
        raise ModelError(f"--out would overwrite {network}; give the model another name")
    names = _items(classes)
    description = Description(
        name=name or out.stem,
        classes=names,
        clean=tuple(clean_class or filter(means_clean, names)),
        input_range=input_range,
        mean=_numbers("--mean", mean),
        std=_numbers("--std", std),
        channels=_items(channels.lower().replace("gray", "grey")) if channels else None,
        tile=tile,
        stride=stride,
        scale=scale,
        threshold=threshold,
    )
    imported = import_network(network, description)
    save_model(imported.model, out)
    spec = imported.model.spec
    if not spec.clean:
        log.warning("no class is clean, so all surface will be flagged; see --clean-class")
    if not imported.has_usual_opset:
        log.warning("the network has no form in opset 17, so a GPU backend may refuse it")
    slower = f"tile by tile, since {imported.why_not_dense}"
    print(
        f"Wrote {imported.model.id} to {out}\n"
        f"  defects  {', '.join(spec.defect_classes)}\n"
        f"  clean    {', '.join(spec.clean) or 'none'}\n"
        f"  tiles    {spec.tile} px of {'/'.join(spec.channels)}, {spec.stride} px apart\n"
        f"  runs     {slower if imported.why_not_dense else 'in dense form'}\n"
        f"  scores   within {imported.largest_error:.1g} of the network's own"
    )


def _items(text: str) -> tuple[Any, ...]:
    return tuple(filter(None, map(str.strip, text.split(","))))


def _numbers(option: str, text: str) -> list[float]:
    try:
        return [float(item) for item in _items(text)]
    except ValueError:
        raise ModelError(f"{option} takes numbers with commas between, not {text!r}") from None
