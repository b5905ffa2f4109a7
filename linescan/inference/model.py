"""The model file: one ONNX tile classifier, with all else that it needs in its metadata.

The network takes float32 [tiles, channels, tile, tile], from 0 to 255, and gives logits.
"""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import onnx
from google.protobuf.message import DecodeError

from linescan.core.errors import ModelError
from linescan.core.spec import CoarseSpec, ModelSpec, VerifierSpec
from linescan.files.atomic import write_atomically
from linescan.files.shipped import SHIPPED, shipped_models
from linescan.inference.probe import Probe, make_probe
from linescan.inference.verifier import Verifier, VerifierProbe, make_verifier

# A model of one network stays readable by older releases.
FORMAT, FORMAT_OF_SEVERAL = 1, 2
BLANK_CHECKSUM = "-" * 64  # What stands in the checksum's place while the file is hashed.


class CoarseScreen(NamedTuple):
    network: onnx.ModelProto
    probe: Probe


@dataclass(frozen=True)
class Model:
    spec: ModelSpec
    network: onnx.ModelProto
    probe: Probe
    verifier: Verifier | None = None
    coarse: CoarseScreen | None = None

    def __post_init__(self) -> None:
        if bool(self.verifier) != bool(self.spec.verifier):
            raise ModelError(f"model {self.spec.name}: a verifier and its spec go together")
        if bool(self.coarse) != bool(self.spec.coarse):
            raise ModelError(f"model {self.spec.name}: a coarse screen and its spec go together")

    @cached_property
    def id(self) -> str:
        """The name and a digest, which changes with the weights and with the spec."""
        content = self.network.graph.SerializeToString() + msgspec.json.encode(self.spec)
        for other in (self.verifier, self.coarse):
            if other:
                content += other.network.graph.SerializeToString()
        return f"{self.spec.name}@{hashlib.sha256(content).hexdigest()[:8]}"

    def with_spec(self, **changes: Any) -> Model:
        """Change the name or thresholds, which leave the probe as it is."""
        return replace(self, spec=_checked(msgspec.structs.replace(self.spec, **changes)))

    def with_verifier(self, network: onnx.ModelProto, verifier: VerifierSpec) -> Model:
        spec = _checked(msgspec.structs.replace(self.spec, verifier=verifier))
        return replace(self, spec=spec, verifier=make_verifier(network, spec))

    def with_coarse(self, screen: Model) -> Model:
        """Take in a model of the same classes and channels, at a multiple of this one's scale."""
        own = screen.spec
        coarse = CoarseSpec(shrink=own.scale // self.spec.scale, tile=own.tile, stride=own.stride)
        spec = _checked(msgspec.structs.replace(self.spec, coarse=coarse))
        for field in ("classes", "clean", "channels", "scale", "normalisation"):
            if getattr(own, field) != getattr(spec.coarse_alone(), field):
                raise ModelError(f"model {spec.name} and its coarse screen disagree in {field}")
        return replace(self, spec=spec, coarse=CoarseScreen(screen.network, screen.probe))

    def coarse_alone(self) -> Model:
        assert self.coarse
        return Model(self.spec.coarse_alone(), *self.coarse)

    def screen_alone(self) -> Model:
        spec = msgspec.structs.replace(self.spec, verifier=msgspec.UNSET)
        return replace(self, spec=spec, verifier=None)


def make_model(network: onnx.ModelProto, spec: ModelSpec) -> Model:
    spec = _checked(spec)
    return Model(spec, network, make_probe(network, spec))


def save_model(model: Model, path: Path) -> None:
    stored = onnx.ModelProto()
    stored.CopyFrom(model.network)
    fields = {"format": FORMAT, "spec": model.spec, "probe": model.probe}
    for key, other in (("verifier", model.verifier), ("coarse", model.coarse)):
        if other:
            fields["format"] = FORMAT_OF_SEVERAL
            fields |= {key: other.network.SerializeToString(), f"{key}_probe": other.probe}
    texts = {key: msgspec.json.encode(value).decode() for key, value in fields.items()}
    texts["checksum"] = BLANK_CHECKSUM
    onnx.helper.set_model_props(stored, {f"linescan.{key}": text for key, text in texts.items()})
    stored.metadata_props[-1].value = hashlib.sha256(stored.SerializeToString()).hexdigest()
    try:
        write_atomically(path, stored.SerializeToString())
    except OSError as error:
        raise ModelError(f"cannot write {path}: {error.strerror}") from error


def load_model(name_or_path: str | Path) -> Model:
    """Load a shipped model by its name, or any model by the path of its file or folder."""
    path = SHIPPED / name_or_path if name_or_path in shipped_models() else Path(name_or_path)
    if path.is_dir():
        path /= "model.onnx"
    try:
        content = path.read_bytes()
        network = onnx.load_from_string(content)
    except FileNotFoundError:
        shipped = ", ".join(shipped_models())
        raise ModelError(f"no model at {path}; the shipped models are {shipped}") from None
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error
    except DecodeError as error:
        raise ModelError(f"{path} is not an ONNX file, or is damaged") from error
    # Text that is damaged comes as bytes.
    fields = {
        str(item.key).removeprefix("linescan."): str(item.value) for item in network.metadata_props
    }
    if not network.graph.node:
        raise ModelError(f"{path} holds no network")
    if not {"format", "spec", "probe"} <= fields.keys():
        raise ModelError(f"{path} has no linescan metadata; `linescan import` adds it")
    if fields["format"] not in (str(FORMAT), str(FORMAT_OF_SEVERAL)):
        raise ModelError(f"{path} has model format {fields['format']}; upgrade linescan to use it")
    try:
        spec = msgspec.json.decode(fields["spec"], type=ModelSpec)
        probe = _probe_in(fields["probe"], spec)
        verifier = _verifier_in(fields, spec) if spec.verifier else None
        coarse = _coarse_in(fields, spec) if spec.coarse else None
    except (msgspec.DecodeError, DecodeError, ValueError) as error:
        raise ModelError(f"{path} has damaged metadata: {error}") from error
    if not _intact(content, fields.get("checksum", BLANK_CHECKSUM)):
        raise ModelError(f"{path} is damaged or was edited: its checksum does not match")
    del network.metadata_props[:]  # They may be megabytes, which every engine would copy.
    return Model(spec, network, probe, verifier, coarse)


def _probe_in(text: str, spec: ModelSpec) -> Probe:
    probe = msgspec.json.decode(text, type=Probe)
    probe.block(spec), probe.expected(spec)
    return probe


def _network_in(text: str) -> onnx.ModelProto:
    return onnx.load_from_string(msgspec.json.decode(text, type=bytes))


def _coarse_in(fields: dict[str, str], spec: ModelSpec) -> CoarseScreen:
    probe = _probe_in(fields.get("coarse_probe", ""), spec.coarse_alone())
    return CoarseScreen(_network_in(fields.get("coarse", "")), probe)


def _verifier_in(fields: dict[str, str], spec: ModelSpec) -> Verifier:
    network = _network_in(fields.get("verifier", ""))
    probe = msgspec.json.decode(fields.get("verifier_probe", ""), type=VerifierProbe)
    probe.crops(spec), probe.expected(spec)
    return Verifier(network, probe)


def _intact(content: bytes, checksum: str) -> bool:
    hashed = content.replace(checksum.encode(), BLANK_CHECKSUM.encode(), 1)
    return hashlib.sha256(hashed).hexdigest() == checksum


def _checked(spec: ModelSpec) -> ModelSpec:
    """Apply the checks of loading now, so that no model is saved that cannot be loaded."""
    try:
        return msgspec.json.decode(msgspec.json.encode(spec), type=ModelSpec)
    except msgspec.ValidationError as error:
        raise ModelError(f"model {spec.name}: {error}") from error
