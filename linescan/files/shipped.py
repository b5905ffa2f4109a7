"""Where the shipped models are."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the shipped models inside the package; a checkout has them beside it.
SHIPPED = _PACKAGE / "engines" if (_PACKAGE / "engines").is_dir() else _PACKAGE.parent / "engines"


def shipped_models() -> list[str]:
    return sorted(path.parent.name for path in SHIPPED.glob("*/model.onnx"))
