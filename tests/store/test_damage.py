"""A store that is deleted, replaced or damaged hides nothing, and passes nothing."""

import shutil
import sqlite3
from contextlib import closing, suppress

import numpy as np
import pytest

from linescan import Sender
from linescan.core.errors import StoreError
from linescan.daemon.store_only import StoreOnly
from linescan.store.reader import FILE_NAME, StoreReader
from linescan.store.store import Store
from tests.console.coils import api, play, review, spots
from tests.pieces.line import END, Line
from tests.rig import control_parts, frame_parts, linescan, until
from tests.toy import frame, strip


def spoil(rig, old, new):
    content = (path := rig.state / FILE_NAME).read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new))


def delete(rig):
    for path in rig.state.glob(f"{FILE_NAME}*"):
        path.unlink()


REPLACEMENTS = {
    "deleted": delete,
    "deleted with its folder": lambda rig: shutil.rmtree(rig.state),
    "moved over": lambda rig: (rig.folder / "backup").replace(rig.state / FILE_NAME),
    "copied over": lambda rig: shutil.copy(rig.folder / "backup", rig.state / FILE_NAME),
}


@pytest.mark.parametrize(
    ("how", "is_running"),
    [*((how, True) for how in REPLACEMENTS), ("deleted", False), ("copied over", False)],
)
def test_no_seq_names_two_events_and_the_open_piece_cannot_pass(rig, how, is_running):
    play(rig.start(), "early")
    rig.stop()
    shutil.copy(rig.state / FILE_NAME, rig.folder / "backup")
    rig.start().pusher().send_multipart(
        frame_parts(strip(400, 128, 1, spots(40)), stream="t", line=0, piece="coil")
    )
    last = until(lambda: rig.events(type="defect"))[-1]["seq"]
    if not is_running:
        rig.stop()
    REPLACEMENTS[how](rig)
    until(lambda: rig.metric("store_failures_total")) if is_running else rig.start()
    coil = play(rig, "coil", stream="u")
    assert (coil["verdict"] != "pass", "store_failed" in coil["doubts"]) == (True, True)
    assert (coil["seq"] > last, play(rig, "next", stream="v")["verdict"]) == (True, "pass")
    assert api(rig, f"events?after={last}")["events"][-1]["piece"] == "next"


@pytest.mark.parametrize("byte", [b"\xff", b"x"])
def test_one_bad_byte_costs_one_record_and_its_piece_cannot_pass(rig, byte):
    play(rig.start(rules=[{"classes": ["spot"]}]), "coil", spots(40, 200))
    _, good = rig.events(type="defect")
    rig.stop()
    content = (rig.state / FILE_NAME).read_bytes()
    start = content.index(b'"class":"spot"', content.index(b'"lines":[40,48]'))
    spoil(rig, record := content[start - 120 : start + 12], record[:-1] + byte)
    page = api(rig.start(), "events?after=0")
    assert ([e["type"] for e in page["events"]], page["dropped"]) == (["defect", "piece"], True)
    assert [defect["id"] for defect in api(rig, "defects")["items"]] == [good["id"]]
    assert rig.get(f"/api/pieces/{page['events'][1]['id']}/report")[0] == 200
    listed = linescan("events", "--config", rig.config)
    assert (listed.returncode, listed.stdout.count("\n")) == (1, 2)
    assert "record 1 is damaged" in listed.stderr
    assert review(rig, "rejected", good)[0] == 200
    assert rig.events(type="piece")[0]["doubts"] == ["unreadable"]


def test_a_damaged_note_of_the_open_piece_stops_nothing_and_passes_nothing(rig):
    sender = Sender(rig.start().endpoints[0])
    sender.send(strip(400, 128, 1, spots(40)), piece="coil")
    until(rig.events)
    rig.stop()
    sender.close()
    spoil(rig, b'["coil",{', b'["co\xffl",{')
    assert play(rig.start(), "coil", stream="t")["verdict"] == "unknown"
    assert api(rig, "running") == []


def test_a_bad_byte_anywhere_is_a_clear_error_at_worst(tmp_path):
    with Store(tmp_path) as store:
        line = Line(store=store).push(frame(strip(400, 64, spots=spots(*range(8, 380, 16)))), END)
        line.push(frame(strip(400, 64), 400, piece="open")).flush()
    whole, rng = (tmp_path / FILE_NAME).read_bytes(), np.random.default_rng(0)
    true = {event.seq: event for event in line.log}
    used = np.flatnonzero(np.frombuffer(whole, np.uint8)[100:]) + 100
    for place in rng.choice(used, 150):
        (folder := tmp_path / str(place)).mkdir(exist_ok=True)
        (folder / FILE_NAME).write_bytes(whole[:place] + b"\xff" + whole[place + 1 :])
        with suppress(StoreError), StoreReader(folder) as reader:
            assert all(event == true[event.seq] for event in reader.log(0, 1000).events)
        with Store(folder) as store, suppress(StoreError):
            Line(store=store)
        shutil.rmtree(folder)


def test_a_damaged_page_of_the_log_does_not_block_the_cursor(tmp_path):
    with Store(tmp_path) as store:
        last = Line(store=store).push(frame(strip(4000, 64, spots=spots(*range(8, 3900, 16)))), END)
    content = bytearray((tmp_path / FILE_NAME).read_bytes())
    content[content.index(b'"lines":[1000,1008]') // 4096 * 4096] = 0xFF
    (tmp_path / FILE_NAME).write_bytes(content)
    with StoreReader(tmp_path) as reader:
        page = reader.log(0, 1000)
    assert (page.events[-1], page.dropped, page.more) == (last.log[-1], True, False)


def test_a_clock_that_steps_back_changes_no_order(rig):
    pusher = rig.start().pusher()
    for stream, seconds in (("first", 7200), ("second", 3600), ("other", 0)):
        name = "other" if stream == "other" else "coil"
        keys = {"stream": stream, "line": 0, "piece": name, "time_ns": (seconds + 1) * 10**9}
        pusher.send_multipart(frame_parts(strip(64, 64), **keys))
        pusher.send_multipart(control_parts("end", stream=stream))
    pieces = until(lambda: len(items := api(rig, "pieces")["items"]) == 3 and items)
    assert [piece["stream"] for piece in pieces] == ["other", "second", "first"]
    rig.post("/api/notices", {"piece": "right", "was": "coil"})
    assert until(lambda: rig.events(type="piece", piece="right"))[0]["stream"] == "second"


def test_serve_leaves_a_damaged_store_as_it_is(tmp_path):
    Store(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as db:
        [(page,)] = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'still_open'")
    with (tmp_path / FILE_NAME).open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(b"\xff")
    with pytest.raises(StoreError):
        StoreOnly(tmp_path, {}).review([])
    assert not [*tmp_path.glob("damaged-*")]
