import json

import pytest

from linescan.core.errors import LinkError
from linescan.plant.mqtt.notices import NoticeFilter

A, B, END = {"piece": "a"}, {"piece": "b"}, {"piece": None}


def results(desk, notices, seconds_apart=1):
    payloads = enumerate(json.dumps(notice).encode() for notice in notices)
    return "".join(desk.take(text, False, n * seconds_apart).result[0] for n, text in payloads)


@pytest.mark.parametrize(
    ("notices", "expected"),
    [
        ([A, B, A, B], "aaii"),
        ([A] * 100, "a" + "i" * 99),
        ([A, END, END, B, END], "aaiaa"),
        ([A, END, A], "aaa"),  # A second pass through a reversing mill.
        ([{"recipe": "x"}, {"recipe": "y"}, {"recipe": "x"}], "aaa"),
        ([END | {"camera": "top"}, END | {"camera": "bottom"}, END | {"camera": "top"}], "aai"),
        ([END | {"id": 1}, B | {"id": 2}, END | {"id": 1}, B | {"id": 3}], "aaia"),
        ([A | {"id": {}}, [], A | {"line": -1}], "rrr"),
    ],
)
def test_a_repeat_is_ignored_and_a_true_recurrence_is_not(notices, expected):
    assert results(NoticeFilter(lambda notice: ["left"]), notices) == expected


def test_the_same_words_count_again_after_a_while():
    assert results(NoticeFilter(lambda notice: ["left"]), [A, A], seconds_apart=100) == "aa"


def test_a_notice_that_was_refused_can_be_sent_again():
    faults = [LinkError("too far behind")]

    def notify(notice):
        if faults:
            raise faults.pop()
        return ["left"]

    assert results(NoticeFilter(notify), [A | {"id": 1}] * 2) == "ra"
