"""From defects to verdicts, with no I/O and no clock. `machine.Pieces` is the way in."""
