"""The rules, the dashboard and the docs, against a real daemon, Prometheus and Alertmanager."""

import json
import math
import re
import time

import pytest

from tests.deploy.shipped import DEPLOY, DOCS, passes, rules
from tests.rig import until

DASHBOARD = json.loads((DEPLOY / "grafana/linescan.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
VARIABLES = {"$instance": ".*", "$camera": ".*", "$__rate_interval": "5s", "$__range": "1h"}
SELECTOR = re.compile(r"(?<![\w:])(?:linescan|process)_\w+(?:\{[^}]*\})?")
DARK, UNPLUGGED = ("LinescanCameraBlind", "plain"), ("LinescanCameraBlind", "failing")


def filled_in(query):
    return re.sub(r"\$\w+", lambda match: VARIABLES[match[0]], query)


def paged(plant, status="firing"):
    return {
        (alert["labels"]["alertname"], alert["labels"].get("camera")): alert
        for alert in plant.told
        if (alert["receiver"], alert["status"]) == ("pager", status)
    }


@pytest.fixture(scope="module")
def troubled(plant):
    """A plant that ran well, until one camera went dark, one stopped, and one was unplugged."""
    until(lambda: plant.prometheus.history("camera:linescan_lines_inspected:rate1m > 0"))
    until(lambda: plant.prometheus.history('linescan_camera_state{reason="at_rest"} == 1'))
    assert not paged(plant)
    plant.scenes.update(plain="dark", stopping="standing unlit", failing="unplugged")
    until(lambda: paged(plant).keys() >= {DARK, UNPLUGGED})
    return plant


def test_a_blind_camera_pages_until_it_sees_again_and_a_stopped_one_does_not(troubled):
    for alert, reason in ((DARK, "dark"), (UNPLUGGED, "no_frames")):
        assert paged(troubled)[alert]["annotations"]["summary"].endswith(f"is blind: {reason}.")
    troubled.scenes.update(plain="lit", stopping="standing", failing="running")
    until(lambda: paged(troubled, "resolved").keys() >= {DARK, UNPLUGGED})
    # The rules' times are cut and the daemon's are not, so the count of dark lines may page first.
    assert paged(troubled).keys() - {("LinescanLinesUninspected", "plain")} == {DARK, UNPLUGGED}


def test_every_query_of_the_dashboard_gives_numbers(troubled):
    assert TARGETS
    for target in TARGETS:
        series = troubled.prometheus.history(filled_in(target["expr"]))
        assert any(math.isfinite(value) for _, points in series for _, value in points), target
        labels = {label for names, _ in series for label in names}
        assert labels >= {*re.findall(r"{{(\w+)}}", target["legendFormat"])}, target
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            assert label in troubled.prometheus.history(filled_in(selector))[0][0]


def test_the_rules_and_the_dashboard_name_only_series_that_exist(troubled):
    queries = [filled_in(each["expr"]) for each in (*rules(), *TARGETS)]
    selectors = {found for query in queries for found in SELECTOR.findall(query)}
    assert selectors
    assert not [selector for selector in selectors if not troubled.prometheus.history(selector)]


def test_a_train_forwards_what_it_saw_while_the_depot_was_out_of_reach(troubled):
    until(lambda: troubled.train.history("linescan_ready"))
    in_reach = time.time()
    troubled.depot.start("depot.yml", {}, "--web.enable-remote-write-receiver")
    [(labels, points)] = until(lambda: troubled.depot.history("linescan_ready"))
    [(_, on_board)] = troubled.train.history("linescan_ready")
    assert labels["train"] == "car-1"
    assert points[0][0] == pytest.approx(on_board[0][0], abs=1)
    assert points[0][0] < in_reach


def test_promtool_accepts_a_scrape(plant):
    passes("promtool", "check", "metrics", input=plant.rig.get("/metrics")[1])


def test_the_docs_list_exactly_the_metrics_and_their_labels(plant):
    served = {
        re.sub("_(bucket|count|sum)$", "", sample.name): sample.labels.keys() - {"le"}
        for sample in plant.rig.samples()
        if sample.name.startswith("linescan_")
    }
    rows = re.findall(r"^\| `(linescan_\w+)` \|(.*?)\|", (DOCS / "metrics.md").read_text(), re.M)
    assert {name: {*re.findall(r"\w+", labels)} for name, labels in rows} == served
    for page in ("metrics.md", "alerts.md", "deploying.md"):
        named = re.findall(r"(?<![\w:])linescan_\w+", (DOCS / page).read_text())
        assert {name.removesuffix("_bucket") for name in named} <= served.keys(), page
