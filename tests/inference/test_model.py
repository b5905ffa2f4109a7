import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from linescan.core.errors import ModelError
from linescan.files.shipped import shipped_models
from linescan.inference.model import load_model, save_model
from tests.inference.networks import SHIPPED, chain_model, rail_paper


@pytest.fixture(scope="module")
def model():
    return chain_model(rail_paper(), 2, 16, 4)


@pytest.fixture
def path(model, tmp_path):
    save_model(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def refusal(path):
    with pytest.raises(ModelError) as caught:
        load_model(path)
    message = str(caught.value)
    assert str(path) in message and "\n" not in message
    return message


def rewrite(path, key, change):
    network = onnx.load(path)
    field = next(item for item in network.metadata_props if item.key == f"linescan.{key}")
    field.value = json.dumps(change(json.loads(field.value)))
    onnx.save(network, path)


def test_a_saved_model_is_valid_onnx_and_loads_the_same_by_file_or_folder(model, path):
    onnx.checker.check_model(path, full_check=True)
    for loaded in load_model(path), load_model(str(path.parent)):
        assert (loaded.id, loaded.spec, loaded.probe) == (model.id, model.spec, model.probe)


def test_the_id_follows_the_weights_and_the_spec(model):
    layers = rail_paper()
    assert chain_model(layers, 2, 16, 4).id == model.id
    layers[-1].bias[0] += 1e-3
    others = chain_model(layers, 2, 16, 4), model.with_spec(threshold=0.6)
    assert len({model.id, *(other.id for other in others)}) == 3


def test_a_spec_that_could_not_be_loaded_cannot_be_set(model):
    with pytest.raises(ModelError, match="threshold"):
        model.with_spec(threshold=1.0)


@SHIPPED
def test_a_shipped_model_loads_by_name_and_has_a_probe_that_can_fail(name):
    model = load_model(name)
    assert model.spec.name == name
    assert np.ptp(model.probe.expected(model.spec), axis=(1, 2)).max() > 0.1


def test_the_docs_link_to_the_card_of_every_shipped_model():
    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    assert sorted(set(re.findall(r"engines/([^/]+)/README.md", page))) == shipped_models()


def test_a_missing_model_lists_the_shipped_ones():
    assert refusal("rial").endswith(f"the shipped models are {', '.join(shipped_models())}")


def test_a_path_through_a_file_cannot_be_read(path):
    assert "cannot read" in refusal(path / "model.onnx")


def test_saving_where_nothing_can_be_written_says_so(model, path):
    with pytest.raises(ModelError, match="cannot write"):
        save_model(model, path / "model.onnx")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds no network"),
        (b"\x89PNG\r\n\x1a\n" + bytes(64), "not an ONNX file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "not an ONNX file"),
    ],
)
def test_a_file_of_another_kind_is_named(path, content, cause):
    path.write_bytes(content)
    assert cause in refusal(path)


def test_a_foreign_network_is_sent_to_import(model, path):
    onnx.save(model.network, path)
    assert "linescan import" in refusal(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    rewrite(path, "format", lambda _: 3)
    rewrite(path, "spec", lambda spec: spec | {"novelty": 1})
    assert "format 3; upgrade linescan" in refusal(path)


@pytest.mark.parametrize(
    ("key", "change", "cause"),
    [
        ("spec", {"novelty": 1}, "novelty"),
        ("spec", {"stride": 17}, "stride 17"),
        ("spec", {"clean": ["fine"]}, "clean classes"),
        ("spec", {"tile": 20}, "damaged metadata"),
        ("spec", {"threshold": 0.9}, "checksum"),
        ("probe", {"scores": "AAAA"}, "damaged metadata"),
    ],
)
def test_damaged_metadata_is_named(path, key, change, cause):
    rewrite(path, key, lambda fields: fields | change)
    assert cause in refusal(path)


def test_a_file_cut_short_anywhere_is_refused(path):
    content = path.read_bytes()
    for length in range(1, len(content), 97):
        path.write_bytes(content[:length])
        refusal(path)


def test_a_flipped_bit_anywhere_is_refused(path):
    content, rng = path.read_bytes(), np.random.default_rng(0)
    keys = [content.index(f"linescan.{key}".encode()) for key in ("format", "spec", "probe")]
    for place in [*range(0, len(content), 97), *keys, -1]:
        for bit in 7, rng.integers(7):
            damaged = bytearray(content)
            damaged[place] ^= 1 << bit
            path.write_bytes(damaged)
            refusal(path)


def test_a_loaded_model_can_be_changed_and_saved_again(path):
    save_model(load_model(path).with_spec(threshold=0.9), path)
    assert load_model(path).spec.threshold == 0.9
