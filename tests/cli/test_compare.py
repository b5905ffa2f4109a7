import json

import msgspec
import pytest

from linescan.cli.compare import compare
from linescan.core.errors import InputError
from linescan.pieces.history import Changes
from linescan.store.store import Store
from tests.export.test_compare import PLACES, pit

SETTINGS = 'state_dir = "."\n[[cameras]]\nname = "left"\nbind = "ipc://frames"\nmodel = "rail"\n'


@pytest.fixture
def config(tmp_path, monkeypatch):
    """May's run is in a file, and June's in the store."""
    monkeypatch.chdir(tmp_path)
    may = [pit(at, piece="may") for at in [*PLACES, 12]]
    (tmp_path / "may.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(may))
    with Store(tmp_path) as store:
        store.append(Changes([pit(at + 7, piece="june") for at in [*PLACES, 18]]))
    (tmp_path / "linescan.toml").write_text(SETTINGS)
    return tmp_path / "linescan.toml"


def test_a_file_is_compared_with_a_stored_piece(config, capsys):
    compare("may.jsonl", "june", config)
    changes = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    found = [(c["status"], c["position_m"]) for c in changes if c["status"] != "unchanged"]
    assert (len(changes), found) == (10, [("gone", 19.003), ("new", 25.003)])


def test_tables_show_changes_and_density(config, capsys):
    compare("may.jsonl", "june", config, style="table")
    compare("may.jsonl", "june", config, density=True, style="table")
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"new left 25.003 pit 6.0 x 6.0 25", "left 25 0 1 0"} <= set(rows)


def test_mistakes_are_named(config):
    with pytest.raises(InputError, match="july is not a file, nor a piece"):
        compare("may.jsonl", "july", config)
    with pytest.raises(InputError, match="needs --config"):
        compare("may.jsonl", "june")
    with pytest.raises(InputError, match=r"linescan\.toml, line 1: this is not an event"):
        compare("may.jsonl", "linescan.toml")
