"""A reload reads the tables again, though the settings file is as it was."""

import signal

import pytest

from linescan import Sender
from linescan.core.errors import SettingsError
from linescan.settings.file import load_settings
from tests.console.coils import api
from tests.rig import until
from tests.toy import strip

MARKED = strip(3000, 64, spots=[(top, top + 8, 8, 16) for top in range(200, 3000, 400)])


def test_pieces_after_a_reload_have_the_new_rolls_and_mileposts(rig):
    def write_tables(roll, chainage_m):
        (rig.folder / "rolls.csv").write_text(f"name,diameter_mm\n{roll},127.3\n")
        (rig.folder / "posts.csv").write_text(f"encoder_m,chainage_m\n2,{chainage_m}\n")

    def roll_and_chainage(piece):
        """The chainage is that of the defect 1 m from the head, half way to the post."""
        with Sender(rig.endpoints[0]) as sender:
            sender.send(MARKED, piece=piece)
        until(lambda: rig.events(type="piece", piece=piece))
        [mark] = rig.events(type="periodic", piece=piece)
        [defect] = [d for d in rig.events(type="defect", piece=piece) if d["lines"][0] == 1000]
        return mark["roll"], defect["chainage_m"]

    write_tables("worn", 102.1)
    rig.spawn(
        {"mm_per_line": 1, "mm_per_column": 1},
        route={"track": "up", "start_m": 100},
        rolls="rolls.csv",
        mileposts="posts.csv",
    )
    assert roll_and_chainage("before") == ("worn", 101.05)

    write_tables("reground", 101.9)
    rig.process.send_signal(signal.SIGHUP)
    until(lambda: "\nreloaded" in rig.log)
    following, later = roll_and_chainage("following"), roll_and_chainage("later")
    assert later == ("reground", 100.95)
    assert following == later, "the new tables came a piece late"


def test_a_reload_takes_up_the_codes_with_everything_else_or_not_at_all(rig):
    def write_tables(code, diameter):
        (rig.folder / "codes.csv").write_text(f"class,code\nspot,{code}\n")
        (rig.folder / "rolls.csv").write_text(f"name,diameter_mm\nF1,{diameter}\n")

    write_tables("007", 700)
    rig.start(codes="codes.csv", rolls="rolls.csv")
    write_tables("008", "large")
    with pytest.raises(SettingsError, match="not a number"):
        rig.daemon.reload(load_settings(rig.config))
    assert api(rig, "choices")["codes"] == {"spot": "007"}
    write_tables("009", 700)
    rig.daemon.reload(load_settings(rig.config))
    assert api(rig, "choices")["codes"] == {"spot": "009"}
