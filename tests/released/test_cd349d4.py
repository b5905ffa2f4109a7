"""What release cd349d4 stored still opens whole. make_cd349d4.py tells what is in its folder."""

import hashlib
import json
import re
import shutil
import sqlite3
import subprocess
import tomllib
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

from linescan import Sender
from tests.console.coils import api, play, review, spots
from tests.rig import COMMAND, PATIENCE, by_id, linescan, printed, until
from tests.toy import strip

RELEASED = Path(__file__).parent / "cd349d4"
# What a replay must repeat. Reviews and other cameras' sightings are not in a recording.
FINDING = "id", "camera", "stream", "piece", "lines", "columns", "class", "model", "calibration"
PLACE = "time", "along_mm", "across_mm"


class Release:
    """A writable copy of a release's folder, and what its `events --revisions` printed."""

    def __init__(self, source, folder):
        for path in filter(Path.is_file, source.rglob("*")):
            first, *rest = path.relative_to(source).parts
            copy = folder.joinpath("state" if first == "stored" else first, *rest)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        self.folder, self.config, self.state = folder, folder / "linescan.toml", folder / "state"
        self.log = [*map(json.loads, (folder / "events.jsonl").read_text().splitlines())]

    def final(self, kind, **keys):
        wanted = (keys | {"type": kind}).items()
        return [event for event in by_id(self.log).values() if wanted <= event.items()]

    def start(self, rig):
        settings = tomllib.loads(self.config.read_text())
        del settings["http"], settings["publish"]
        return rig.start(*settings.pop("cameras"), **settings)

    @contextmanager
    def unchanged(self):
        before = (self.state / "events.sqlite").read_bytes()
        yield
        assert (self.state / "events.sqlite").read_bytes() == before
        assert not any(log.stat().st_size for log in self.state.glob("events.sqlite-wal"))


@pytest.fixture
def old(tmp_path):
    """It shares the rig's folder."""
    return Release(RELEASED, tmp_path)


def digest(content):
    return hashlib.sha256(content).hexdigest()


def check_events_and_pictures(old, digests):
    with old.unchanged():
        assert printed("events", "--config", old.config, "--revisions") == old.log
        final = printed("events", "--config", old.config, "--pictures", old.folder / "pictures")
    assert by_id(final) == by_id(old.log)
    saved = {path.name: digest(path.read_bytes()) for path in (old.folder / "pictures").iterdir()}
    assert saved == digests
    assert len(saved) == len(old.final("defect"))


def check_report(old, name):
    [piece] = old.final("piece", piece=name)
    with old.unchanged():
        result = linescan("report", name, "--config", old.config)
    assert result.returncode == 0, result.stderr
    assert piece["reasons"]
    assert all(text in result.stdout for text in (name, *piece["reasons"], "data:image/"))


@contextmanager
def serving(old, rig):
    command = [*COMMAND, "serve", "--config", old.config, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            told = next(line for line in server.stderr if "http://" in line)
            rig.url = re.search(r"http://[\d.:]+", told)[0]
            yield
        finally:
            server.terminate()
            server.wait(PATIENCE)


def check_console(old, rig):
    with old.unchanged(), serving(old, rig):
        assert api(rig, "events?after=0")["events"] == old.log
        assert by_id(api(rig, "pieces")["items"]) == by_id(old.final("piece"))
        for piece in old.final("piece"):
            path, name = f"pieces/{piece['id']}", piece["piece"]
            defects = old.final("defect", piece=name)
            assert api(rig, path)["verdict"] == piece["verdict"]
            assert by_id(api(rig, f"defects?piece={quote(name)}")["items"]) == by_id(defects)

            lanes = api(rig, f"{path}/map")["lanes"]
            drawn = [seq for lane in lanes for dots in lane["marks"] for seq in dots["seq"]]
            assert sorted(drawn) == sorted(defect["seq"] for defect in defects), name
            series = [mark for lane in lanes for mark in lane["series"]]
            assert len(series) == len(old.final("periodic", piece=name)), name
            blanks = {blank["reason"] for lane in lanes for blank in lane["blanks"]}
            assert blanks >= {gap["reason"] for gap in old.final("gap", piece=name)}, name

            status, text = rig.get(f"/api/{path}/export?format=jsonl")
            assert status == 200, text
            exported = by_id(map(json.loads, text.splitlines()))
            assert by_id([piece, *defects]).items() <= exported.items(), name
            assert rig.get(f"/api/{path}/report")[0] == 200, name


def check_replay(old, camera, *options):
    """The replay's ids name the calibration and the model, so those have loaded as they were."""
    replayed = printed("inspect", old.state / "recordings" / camera, *options)
    found = by_id(event for event in replayed if event["type"] == "defect")
    stored = by_id(old.final("defect", camera=camera))
    assert stored and found.keys() == stored.keys()
    for defect in stored.values():
        again = found[defect["id"]]
        assert "calibration" in defect
        assert [again[key] for key in FINDING + PLACE] == [defect[key] for key in FINDING + PLACE]
        assert again["score"] == pytest.approx(defect["score"], abs=1e-3)


def test_events_and_pictures_are_as_they_were(old):
    check_events_and_pictures(old, json.loads((old.folder / "pictures.json").read_text()))


def test_a_report_gives_the_stored_reasons(old):
    check_report(old, "resumed")


def test_the_console_shows_every_piece(old, rig):
    check_console(old, rig)


def test_a_replay_finds_the_same_defects_with_the_recorded_settings(old):
    check_replay(old, "taped", "--model", old.folder / "grey.onnx")


def test_the_model_and_the_calibration_load_under_their_old_ids(old, rig):
    with Sender(old.start(rig).endpoints[0]) as sender:
        sender.send(strip(256, 48, spots=spots(40, left=16)), piece="new")
    [new] = until(lambda: rig.events(type="defect", piece="new"))
    before = old.final("defect", piece="reviewed")[0]
    for key in ("model", "calibration", "lines", "columns", "class"):
        assert new[key] == before[key]
    assert new["score"] == pytest.approx(before["score"], abs=1e-3)


def latest(rig, name):
    [piece] = rig.events(type="piece", piece=name)
    return piece


def judged_after(rig, decision, name, defects=None, **more):
    status, answer = review(
        rig, decision, *(defects or rig.events(type="defect", piece=name)), **more
    )
    assert status == 200, answer
    return latest(rig, name)


def test_the_daemon_goes_on_from_the_old_log_and_closes_what_the_kill_left_open(old, rig):
    assert not old.final("piece", piece="killed")
    old.start(rig)
    [killed] = until(lambda: rig.events(type="piece", piece="killed"))
    assert (killed["verdict"], killed["counts"]) == ("hold", {"spot": 1})
    assert judged_after(rig, "rejected", "killed")["verdict"] == "unknown"
    assert play(rig, "new", spots(40), stream="new", camera=1)["verdict"] == "hold"

    log = api(rig, "events?after=0")["events"]
    assert log[: len(old.log)] == old.log
    assert [event["seq"] for event in log] == sorted({event["seq"] for event in log})
    since = api(rig, f"events?after={old.log[-1]['seq']}")
    assert not since["dropped"]
    assert {event["piece"] for event in since["events"]} == {"killed", "new"}


def test_old_doubts_and_gaps_still_keep_a_piece_from_passing(old, rig):
    old.start(rig)
    for name in ("cut short", "resumed", "lost its head", "restarted", "holed"):
        [before], after = old.final("piece", piece=name), judged_after(rig, "rejected", name)
        assert (before["verdict"], after["verdict"]) == ("hold", "unknown"), name
        assert (after["id"], after["revision"]) == (before["id"], before["revision"] + 1)
        assert len(after["reasons"]) == len(before["reasons"]) - 1, name


def test_a_piece_without_doubts_passes_and_keeps_its_stops_and_length(old, rig):
    [before] = old.final("piece", piece="stopped")
    after = judged_after(old.start(rig), "rejected", "stopped")
    assert (after["verdict"], after["counts"], after["coverage"]) == ("pass", {}, 1)
    assert after["line_counts"] == before["line_counts"] == {"idle": 96, "inspected": 384}
    assert after["length_m"] == before["length_m"] == 0.32
    assert judged_after(rig, None, "stopped")["verdict"] == "hold"


def test_old_reviews_count_when_their_piece_is_judged_again(old, rig):
    by_decision = {d["review"]["decision"]: d for d in old.final("defect", piece="reviewed")}
    piece = judged_after(old.start(rig), "rejected", "reviewed", [by_decision["confirmed"]])
    assert (piece["verdict"], piece["counts"]) == ("hold", {"dent": 1})
    piece = judged_after(rig, "rejected", "reviewed", [by_decision["reclassified"]])
    assert piece["verdict"] == "pass"


def test_an_old_group_still_shares_one_verdict(old, rig):
    first, second = old.final("defect", piece="seen twice")
    assert second["same_as"] == first["id"]
    old.start(rig)
    for decision, verdict in (("rejected", "pass"), ("confirmed", "hold")):
        assert review(rig, decision, first, second)[0] == 200
        assert [p["verdict"] for p in rig.events(type="piece", piece="seen twice")] == [verdict] * 2


def test_an_old_roll_mark_holds_until_its_defects_are_rejected(old, rig):
    """The piece's rules allow all of its defects."""
    first, *others = old.final("defect", piece="marked")
    piece = judged_after(old.start(rig), "rejected", "marked", [first])
    assert (piece["verdict"], piece["counts"]) == ("hold", {"spot": len(others)})
    assert piece["reasons"] == ["a mark every 400 mm, likely from F7"]
    assert judged_after(rig, "rejected", "marked", others)["verdict"] == "pass"
    assert judged_after(rig, None, "marked")["verdict"] == "hold"


def test_an_old_roll_mark_holds_when_its_defects_are_given_another_class(old, rig):
    piece = judged_after(old.start(rig), "reclassified", "marked", **{"class": "dent"})
    assert (piece["verdict"], piece["counts"]) == ("hold", {"dent": 7})


def test_a_late_notice_cuts_an_old_piece(old, rig):
    [whole] = old.final("piece", piece="two coils")
    notice = {"piece": "second", "camera": "mill", "stream": whole["stream"], "line": 600}
    assert old.start(rig).post("/api/notices", notice)[0] == 202
    [tail] = until(lambda: rig.events(type="piece", piece="second"))
    head, [defect] = latest(rig, "two coils"), rig.events(type="defect", piece="second")
    assert (head["id"], head["lines"], head["verdict"]) == (whole["id"], [0, 600], "pass")
    assert (tail["lines"], tail["verdict"]) == ([600, 1000], "hold")
    assert (head["length_m"], tail["length_m"], defect["from_head_m"]) == (0.6, 0.4, 0.04)


def test_the_files_that_lie_beside_the_public_data_sets_open_whole(data, rig):
    if not (source := data.parent / "released" / "cd349d4").is_dir():
        pytest.skip(f"no files of that release at {source}")
    old = Release(source, rig.folder)
    address = f"{(old.state / 'events.sqlite').as_uri()}?immutable=1"
    with closing(sqlite3.connect(address, uri=True)) as store:  # Format 1, whatever comes later.
        rows = store.execute("SELECT id, png FROM pictures").fetchall()
    check_events_and_pictures(old, {f"{name}.png": digest(png) for name, png in rows})
    check_report(old, "reviewed")
    check_console(old, rig)
    check_replay(old, "left", "--config", old.config)
