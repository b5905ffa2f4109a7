"""A reload reads the tables again, though the settings file is as it was."""

import signal

from linescan import Sender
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
