"""A slice of the campaign, on simulated strips."""

import pytest

from linescan.pipeline.pipeline import Pipeline
from tools.campaign.strips import strips
from tools.campaign.trials import faulty_trial, sound_trial


@pytest.fixture(scope="module")
def defective():
    return strips(2, None, defective=True)


def wrong(trials, verdict):
    return [
        (trial.name, trial.faults)
        for trial in trials
        if not trial.is_accounted or any(verdict(piece.verdict) for piece in trial.pieces)
    ]


def test_no_fault_lets_a_defect_pass(defective):
    trials = [faulty_trial(defective, number) for number in range(80)]
    assert sum(len(trial.pieces) for trial in trials) >= 80
    assert wrong(trials, lambda verdict: verdict == "pass") == []


def test_stops_and_reversals_keep_no_clean_piece_from_passing():
    clean = strips(2, None, defective=False)
    trials = [sound_trial(clean, number) for number in range(60)]
    assert all(trial.pieces and trial.is_accounted for trial in trials)
    assert len(wrong(trials, lambda verdict: verdict != "pass")) <= 1


def test_the_campaign_notices_a_daemon_that_ignores_losses(defective, monkeypatch):
    monkeypatch.setattr(Pipeline, "_doubt", lambda *_, **__: None)
    monkeypatch.setattr(Pipeline, "_miss", lambda *_: None)
    trials = (faulty_trial(defective, number) for number in range(80))
    assert any(piece.verdict == "pass" for trial in trials for piece in trial.pieces)
