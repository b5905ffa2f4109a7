import re
import shutil
import subprocess

import pytest

from linescan.cli.report import report
from linescan.core.errors import InputError, StoreError
from linescan.daemon.store_only import StoreOnly
from linescan.export.defect_map import Dots
from linescan.export.report import Scale, _dots, file_name
from linescan.pieces.reviews import Decision
from tests.console.coils import MARKUP, MILLIMETRES, api, play, review, spots
from tests.rig import COMMAND


def text_of(page):
    return " ".join(re.sub(r"<style>.*?</style>|<[^>]+>", " ", page, flags=re.S).split())


def test_a_report_holds_every_cameras_view_and_needs_nothing_else(rig, capsys):
    (rig.folder / "codes.csv").write_text("class,code\nspot,227\n")
    rig.start(MILLIMETRES, MILLIMETRES | {"name": "right"}, codes="codes.csv")
    play(rig, MARKUP, lost=100)
    play(rig, MARKUP, spots(40, 100, 700), lines=1000, camera=1)
    report(MARKUP, rig.config)
    page = capsys.readouterr().out
    text = text_of(page)
    assert 'class="verdict hold"' in page and "<img src=x" not in page and "&lt;img src=x" in page
    assert "camera left: 100 lines were not inspected (lost)" in text
    assert "left 0.600 0.800 100 lost" in text
    assert "1.5 on average. The most: 2 in metre 0; 1 in metre 1." in text
    assert "spot [227]" in text and rig.events(type="defect")[0]["model"] in text
    assert page.count('<img src="data:image/jpeg') == 3
    assert not re.search(r'(src|href)="(?!data:)|<script', page)


def test_a_name_used_twice_gives_the_latest_and_a_wrong_one_the_choice(rig, caplog, tmp_path):
    first = play(rig.start(), "a", spots(40))
    play(rig, "a", first=400)
    out = tmp_path / "report.html"
    report("a", store=rig.state, out=out)
    assert 'class="verdict pass"' in out.read_text() and first["id"] in caplog.text
    report(first["id"], rig.config, out=out)
    assert 'class="verdict hold"' in out.read_text()
    with pytest.raises(InputError, match="no piece 'b'; the latest: 'a'"):
        report("b", rig.config)
    with pytest.raises(InputError, match="not a folder with a store"):
        report("a", store=tmp_path)


def test_the_map_does_not_grow_with_the_defects():
    places = [n / 1000 for n in range(50_000)]
    marks = Dots("pit", "", [], places, [0.01] * 50_000, places[::-1], [1] * 50_000)
    assert _dots(marks, Scale(0, 50, 900), Scale(0, 50, 132)).count("M") < 300


def test_a_pieces_name_cannot_choose_the_folder():
    assert file_name("../../etc/cöil 1", "html") == "etc_cöil_1.html"
    assert file_name("/", "csv") == file_name(None, "csv") == "piece.csv"


def test_serve_reviews_a_copied_store_without_settings(rig, tmp_path):
    piece = play(rig.start(), "a", spots(40))
    rig.stop()
    rig.state = tmp_path / "copy"
    rig.state.mkdir()
    shutil.copy(tmp_path / "state" / "events.sqlite", rig.state)
    command = [*COMMAND, "serve", rig.state, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as rig.process:
        try:
            rig.url = re.search(r"http://[\d.:]+", rig.process.stderr.readline())[0]
            assert api(rig, "live") == {"cameras": [], "faults": [], "alarms": []}
            assert review(rig, "rejected", *api(rig, "defects")["items"])[0] == 200
            assert api(rig, f"pieces/{piece['id']}")["verdict"] == "pass"
            assert rig.post("/api/notices", {"piece": "b"})[0] == 503
        finally:
            assert rig.stop() == 0


def test_serve_only_reads_a_store_that_a_daemon_writes(rig):
    play(rig.start(), "a", spots(40))
    with pytest.raises(StoreError, match="another daemon"):
        StoreOnly(rig.state, {}).review([Decision(api(rig, "defects")["items"][0]["id"], None)])
