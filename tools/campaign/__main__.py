"""python -m tools.campaign [--data FOLDER] [--trials 1000] [--strips 12] [--seed 0]"""

import argparse
import logging
import sys
from collections import Counter
from pathlib import Path

import cv2

from tools.campaign.strips import strips
from tools.campaign.trials import faulty_trial, sound_trial

LEAST_PASSING = 0.99


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder with rsdds and severstal")
    parser.add_argument("--trials", type=int, default=1000, help="of each kind")
    parser.add_argument("--strips", type=int, default=12, help="from each source, of each kind")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.disable()  # It would tell of each fault.
    cv2.setNumThreads(1)
    faulty, sound = run(options, defective=True), run(options, defective=False)
    unaccounted = faulty["unaccounted"] + sound["unaccounted"]
    passing = sound["pass"] / sound["pieces"]
    print(f"{faulty['pass']} of {faulty['pieces']} pieces with a defect passed")
    print(f"{faulty['part']} more passed with part of one, whose rest was unseen on a neighbour")
    print(f"{sound['pass']} of {sound['pieces']} clean pieces passed ({passing:.1%})")
    print(f"{unaccounted} trials left a line unaccounted for")
    return bool(faulty["pass"] or unaccounted or passing < LEAST_PASSING)


def run(options, *, defective):
    chosen, totals = strips(options.strips, options.data, defective=defective), Counter()
    verdicts = {strip.source: Counter() for strip in chosen}
    for number in range(options.trials):
        trial = (faulty_trial if defective else sound_trial)(chosen, number, options.seed)
        verdicts[trial.source].update(piece.verdict for piece in trial.pieces)
        totals.update(pieces=len(trial.pieces), unaccounted=int(not trial.is_accounted))
        totals["part"] += trial.passed_with_part
        wrong = [piece for piece in trial.pieces if (piece.verdict == "pass") == defective]
        if wrong or not trial.is_accounted:
            outcomes = [(piece.piece, piece.verdict, *piece.reasons) for piece in wrong]
            print(trial.name, trial.faults, outcomes or "lines are unaccounted for", flush=True)
    for source, counts in verdicts.items():
        count = sum(strip.source == source for strip in chosen)
        print(f"{count} {'defective' if defective else 'clean'} strips, {source}: {dict(counts)}")
    return sum(verdicts.values(), totals)


if __name__ == "__main__":
    sys.exit(main())
