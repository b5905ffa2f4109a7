import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from linescan.core.errors import StoreError
from linescan.core.geometry import Span
from linescan.core.progress import Progress
from linescan.pieces.history import Changes
from linescan.store.query import Query
from linescan.store.reader import FILE_NAME, StoreReader
from linescan.store.store import Store
from tests.made_events import defect, gap


def ids(folder, **query):
    with StoreReader(folder) as store:
        return [(event.id, event.revision) for event in store.events(Query(**query))]


def test_what_was_stored_comes_back_whole(tmp_path):
    folder = tmp_path / "a ?#%ü"
    folder.mkdir()
    far = gap(lines=Span(0, 2**63 + 255), piece="it's; DROP TABLE events")
    mark = Progress("s", 1, 2**63, 2**63 + 255, "coil")
    with Store(folder) as store:
        stored = store.append(Changes([defect(), far], {"d": b"png"}, {("left", "s"): mark}))
    with StoreReader(folder) as store:
        assert list(store.events(Query())) == stored == [defect(seq=1), replace(far, seq=2)]
        assert (store.picture("d"), store.progress("left", "s")) == (b"png", mark)
        assert list(store.events(Query(piece=far.piece))) == stored[1:]
        assert store.progress("right", "s") is None


def test_a_revision_replaces_the_last_and_overwrites_nothing(tmp_path):
    with Store(tmp_path) as store:
        store.append(Changes([defect(state="open", label="pit"), gap(state="open")]))
        store.append(Changes([defect(revision=1, label="scratch")]))
        assert [event.id for event in store.events(Query(state="open"))] == ["g"]
        assert ids(tmp_path) == [("g", 0), ("d", 1)]
        assert ids(tmp_path, every_revision=True) == [("d", 0), ("g", 0), ("d", 1)]
        assert ids(tmp_path, label="pit") == []


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"type": "gap"}, "g"),
        ({"camera": "right"}, "e"),
        ({"min_score": 0.8}, "d"),
        ({"since": "2027-01-02"}, "e"),
        ({"until": "2027-01-02"}, "d"),
        ({"after": 1}, "eg"),
    ],
)
def test_filters(tmp_path, query, expected):
    first = defect(time="2027-01-01T00:00:00.000000Z")
    second = defect(id="e", camera="right", score=0.5, time="2027-01-03T00:00:00.000000Z")
    with Store(tmp_path) as store:
        store.append(Changes([first, second, gap()]))
    assert "".join(name for name, _ in ids(tmp_path, **query)) == expected


def test_a_closed_store_is_one_file(tmp_path):
    with Store(tmp_path) as store:
        store.append(Changes([defect()]))
    ids(tmp_path)
    assert [path.name for path in tmp_path.glob("events*")] == [FILE_NAME]


@pytest.mark.parametrize(
    ("change", "cause"),
    [("user_version = 3", "format 3; upgrade"), ("application_id = 1", "not a linescan")],
)
def test_a_newer_or_foreign_store_is_refused(tmp_path, change, cause):
    Store(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        db.execute(f"PRAGMA {change}")
    with pytest.raises(StoreError, match=cause):
        Store(tmp_path)


def test_a_damaged_store_is_kept_beside_a_new_one_whose_seq_is_higher(tmp_path):
    (tmp_path / FILE_NAME).write_bytes(b"junk" * 2000)
    with pytest.raises(StoreError, match="not a database"):
        StoreReader(tmp_path)
    with Store(tmp_path) as store:
        assert store.append(Changes([defect()]))[0].seq > 10**15
    assert [path.read_bytes() for path in tmp_path.glob("damaged-*")] == [b"junk" * 2000]


def test_a_reader_that_comes_before_the_first_commit_does_not_block_it(tmp_path):
    with Store(tmp_path) as store, StoreReader(tmp_path) as reader:
        reader.db.executescript("BEGIN; SELECT * FROM events")
        assert store.append(Changes([defect()])) == [defect(seq=1)]
