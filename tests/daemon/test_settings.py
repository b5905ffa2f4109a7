import pytest

from linescan.core.errors import SettingsError
from linescan.settings.config import configure
from linescan.settings.file import load_settings

CAMERA = '[[cameras]]\nname = "left"\nbind = "tcp://127.0.0.1:5555"\nmodel = "rail"\n'
STEEL = CAMERA.replace('"rail"', '"steel"')
SCRATCH_RULE = '[[rules]]\nclasses = ["scratches"]\n'
OTHER_MODEL = '[recipes.other]\nmodel = "rail-grey"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "linescan.toml").write_bytes(text.encode(encoding))
        settings = load_settings(tmp_path / "linescan.toml")
        if "own.onnx" not in text:
            configure(settings)
        return settings

    return load


def test_the_defaults_listen_on_loopback(load, tmp_path):
    settings = load(CAMERA)
    assert settings.http.address == ("127.0.0.1", 9478)
    assert settings.publish.bind == "tcp://127.0.0.1:5556"
    assert settings.state_dir == tmp_path / "state"


def test_a_file_from_notepad_is_the_same(load):
    assert load(CAMERA.replace("\n", "\r\n"), "utf-8-sig") == load(CAMERA)


def test_paths_are_relative_to_the_file(load, tmp_path):
    text = CAMERA.replace('"rail"', '"models/own.onnx"').replace("tcp://127.0.0.1:5555", "ipc://in")
    [camera] = load(text).cameras
    assert (camera.model, camera.bind) == (f"{tmp_path}/models/own.onnx", f"ipc://{tmp_path}/in")


def test_the_environment_overrides_the_file(load, monkeypatch):
    monkeypatch.setenv("LINESCAN_STATE_DIR", "/var/lib/linescan")
    monkeypatch.setenv("LINESCAN_HTTP__LISTEN", "[::1]:80")
    monkeypatch.setenv("LINESCAN_CAMERAS__1__DECIDE", "both")
    monkeypatch.setenv("LINESCAN_CAMERAS__1__BITS", "12")
    settings = load(CAMERA + CAMERA.replace("left", "right").replace("5555", "5557"))
    assert (str(settings.state_dir), settings.http.address) == ("/var/lib/linescan", ("::1", 80))
    assert [(c.decide, c.bits) for c in settings.cameras] == [("cnn", None), ("both", 12)]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("LINESCAN_HTTP__LISTN", "unknown key http.listn"), ("LINESCAN_CAMERAS__3__BITS", "has 1")],
)
def test_a_mistake_in_the_environment_is_named(load, monkeypatch, name, cause):
    monkeypatch.setenv(name, "12")
    with pytest.raises(SettingsError, match=cause):
        load(CAMERA)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "cameras is missing"),
        ("state_dir = state", "not valid TOML.*line 1"),
        (CAMERA.replace("model", "modle"), r"unknown key cameras\[0\].modle \(did you mean model"),
        (CAMERA + 'state_dir = "x"', "state_dir .it belongs in another table"),
        (CAMERA.replace("[[cameras]]", "[cameras]"), r"a line \[\[cameras\]\]"),
        (CAMERA + 'decide = "maybe"', "decide is 'maybe': it should be 'cnn'"),
        (CAMERA + "mm_per_line = nan", "mm_per_line is nan"),
        (CAMERA + 'connect = "tcp://127.0.0.1:1"', "either bind or connect"),
        (CAMERA + 'group = "a"\n' + CAMERA.replace("left", "b") + 'group = "a"', "mm_per_column"),
        (CAMERA + "[[rules]]\nmin_size_mm = 2", "needs mm_per_column"),
        (
            CAMERA + '[[rules]]\nclasses = ["pit"]',
            "names the class 'pit'; the classes are break, cavity",
        ),
        (
            STEEL + SCRATCH_RULE + OTHER_MODEL + 'rules = [{classes = ["scratches"]}]',
            "rule 1 of recipe other names the class 'scratches'; the classes are break, defect",
        ),
        (
            STEEL + '[[rules]]\nclasses = ["defect"]\n' + OTHER_MODEL + "rules = [{}]",
            "rule 1 names the class 'defect'",
        ),
        (STEEL + SCRATCH_RULE + OTHER_MODEL, "no rule can hold a piece of recipe other"),
        (STEEL + 'nuisance = ["scratches"]\n' + SCRATCH_RULE, "is a nuisance and never counted"),
        (
            STEEL + 'mm_per_column = 1\n[[rules]]\nname = "rim"\nacross_mm = [-30, 0]',
            "rule 'rim' has an across_mm that no camera sees",
        ),
        (
            STEEL + "mm_per_column = 1\nmirrored = true\n[[rules]]\nacross_mm = [0, 30]",
            "rule 1 has an across_mm that no camera sees",
        ),
        (CAMERA + "[[rules]]\nmax_cont = 2", r"rules\[0\]: unknown key `max_cont`"),
        (CAMERA + '[recipes.tin]\nmodel = "steel"', "recipe tin needs other channels"),
        ('rolls = "none.csv"\n' + CAMERA, "none.csv"),
        (CAMERA + 'channels = ["grey"]', "sends grey, and model rail needs red and blue"),
        (CAMERA + 'calibration = "none.json"', "cannot read .*none.json"),
        (CAMERA.replace('"rail"', '"missing"'), "no model at .*; the shipped models are rail"),
        (CAMERA.replace("tcp://", ""), "'127.0.0.1:5555' is not an endpoint"),
        (CAMERA.replace('"tcp://127.0.0.1:5555"', "5555"), "is not an endpoint"),
        (CAMERA.replace('"tcp://127.0.0.1:5555"', '{red = "ipc://r"}'), "sends red, and model"),
        (CAMERA.replace('"tcp://127.0.0.1:5555"', '["ipc://r"]'), "bind must be an endpoint"),
        (CAMERA.replace("5555", "5556"), "5556 is bound twice"),
        (CAMERA * 2, "two cameras are named 'left'"),
        ('[http]\nlisten = "9478"\n' + CAMERA, "http.listen: '9478' is not a host and port"),
    ],
)
def test_a_mistake_is_named(load, text, cause):
    with pytest.raises(SettingsError, match=cause):
        load(text)


def test_shared_rules_may_each_serve_one_recipe_and_name_missing_metal(load):
    rules = SCRATCH_RULE + '[[rules]]\nclasses = ["defect", "hole"]\n'
    assert len(load(STEEL + 'nuisance = ["break"]\n' + rules + OTHER_MODEL).rules) == 2


def test_a_table_of_joints_needs_a_model_that_knows_them(load, tmp_path):
    (tmp_path / "joints.csv").write_text("chainage_m\n12\n")
    load('joints = "joints.csv"\n' + CAMERA.replace('"rail"', '"rail-track"'))
    with pytest.raises(SettingsError, match="no camera's model has the nuisance 'joint'"):
        load('joints = "joints.csv"\n' + STEEL)
