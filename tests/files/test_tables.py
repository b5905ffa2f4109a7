import pytest

from linescan.core.errors import SettingsError
from linescan.core.rolls import Roll
from linescan.files.plant_tables import read_codes, read_joints, read_mileposts, read_rolls

ROLLS = "name,diameter_mm,reduction\n"
POSTS = "encoder_m,chainage_m\n"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        ROLLS + "F6,1200.5,0.25\nF7 ü,650,\n",
        ROLLS + "F6,1200.5 mm,0.25\nF7\xa0ü,650mm,\nTotal,1850.5,0.25\n",
        "\ufeffName;Diameter (mm);Reduction %\r\n\r\nF6;1.200,5;25\r\n;;\r\nF7 ü;650;0\r\n",
        'sep=,\nFinishing mill,,\n NAME , Diameter mm ,reduction\n"F6","1,200.5",25%\nF7 ü,650',
        "reduction\tname\tnote\tdiameter_mm\r25\tF6\tnew\t1\xa0200,5\r\tF7 ü\t\t650".encode(
            "utf-16"
        ),
        "name;diameter_mm;reduction;\nF6;1'200.5;0.250;\n# spare\nF7 ü;6.5E+02;;\n",
    ],
)
def test_every_way_of_saving_gives_the_same_rolls(saved, content):
    assert read_rolls(saved(content)) == (Roll("F6", 1200.5, 0.25), Roll("F7 ü", 650))


@pytest.mark.parametrize(
    ("rows", "encoder_m"),
    [
        (POSTS + "1.250,7", 1.25),
        (POSTS + '"1,250",7.5', 1250),
        ("encoder_m;chainage_m\n1,250;7", 1.25),
        ("encoder_m;chainage_m\n1.250;7,5", 1250),
    ],
)
def test_the_rest_of_the_table_says_what_a_mark_means(saved, rows, encoder_m):
    assert read_mileposts(saved(rows))[None][0][0] == encoder_m


def test_mileposts_are_sorted_and_checked_run_by_run(saved):
    table = saved("piece,encoder_m,chainage_m\na,1002,5000\nb,500,90000\na,1,6000\n")
    expected = {"a": ((1, 6000), (1002, 5000)), "b": ((500, 90000),)}
    assert read_mileposts(table) == expected


def test_codes_stay_text(saved):
    table = saved('Class;Code\npit;007\n"a;b";1,20\n')
    assert read_codes(table) == {"pit": "007", "a;b": "1,20"}


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_rolls, "", "line 1: there is no column name"),
        (read_rolls, "\nname;diameter_in\nF1;30", "line 2: there is no column diameter_mm"),
        (read_rolls, ROLLS, "line 1: no rows"),
        (read_rolls, ROLLS + "F1,700,5,0,3", "line 2: a cell lies beyond"),
        (read_rolls, ROLLS + "\nF1,nan,0", "line 3: diameter_mm is 'nan', which is not"),
        (read_mileposts, POSTS + "5 mm,0", "is '5 mm', which is not"),
        (read_rolls, ROLLS + "F1,,0", "line 2: diameter_mm is empty"),
        (read_rolls, ROLLS + "F1,0.7,0", "in millimetres"),
        (read_rolls, ROLLS + "F1,700,0.8", "with the % sign"),
        (read_rolls, ROLLS + "F1,700\nF1,650", "line 3: name 'F1' is already on line 2"),
        (read_rolls, (ROLLS + "ü,700").encode("cp1252"), "line 2: this is not UTF-8"),
        (read_rolls, b"PK\x03\x04", "is a workbook"),
        (read_mileposts, POSTS + '"1,250",7', "write 1250 or 1,2500"),
        (read_mileposts, POSTS + "0,12\n1001,13", "line 3: since line 2 the encoder counts"),
        (read_mileposts, POSTS + "5,12\n5,13", "the same as on line 2"),
        (read_codes, 'class,code\npit,"1\nscale,2\n', "line 2: a cell swallows"),
        (read_codes, "class,code,Code\npit,1,2", "two columns are called code"),
    ],
)
def test_a_bad_table_is_refused_with_its_line_and_cause(saved, read, content, message):
    with pytest.raises(SettingsError, match=message) as refusal:
        read(saved(content))
    assert "table.csv" in str(refusal.value)


def test_a_missing_table_is_named(tmp_path):
    with pytest.raises(SettingsError, match=r"cannot read .*codes\.csv"):
        read_codes(tmp_path / "codes.csv")


def test_a_joint_is_listed_within_its_tolerance_on_its_own_track_and_side(saved):
    rows = "Chainage (m);Track;Side;Tolerance (m)\n100;up;left;\n200,5;;;10\n195;;;1\n300;up;;\n"
    joints = read_joints(saved(rows))
    places = 97.9, 98, 102, 102.1, 190.4, 190.5, 210.5, 300, 400

    def listed(track, side):
        return [place for place in places if joints.has(track, side, place)]

    assert listed("up", "left") == [98, 102, 190.5, 210.5, 300]
    assert listed("up", "right") == [190.5, 210.5, 300]
    assert listed("down", "left") == [190.5, 210.5]
    with pytest.raises(SettingsError, match="line 2: tolerance_m is 0"):
        read_joints(saved("chainage_m,tolerance_m\n5,0\n"))
