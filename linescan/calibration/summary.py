"""Put an estimate into words, for the terminal and for the plot."""

import numpy as np

from linescan.calibration.estimate import Estimate
from linescan.calibration.lag import Lag
from linescan.calibration.profiles import name_columns
from linescan.calibration.response import ChannelColumns


def summarise(estimate: Estimate) -> str:
    rows = [(str(name), describe_columns(columns)) for name, columns in estimate.channels.items()]
    if estimate.lag:
        rows.append(("offset", describe_lag(estimate.lag)))
    return "\n".join(f"  {name:8}{words}" for name, words in rows)


def describe_columns(columns: ChannelColumns) -> str:
    usable = columns.surface & ~columns.dead
    span = columns.span[usable if usable.any() else slice(None)]
    flat = span + np.median(columns.dark)
    dead = f"dead columns {name_columns(columns.dead)}" if columns.dead.any() else "no dead column"
    return f"dark {np.median(columns.dark):.1f}, flat {flat.min():.0f} to {flat.max():.0f}, {dead}"


def describe_lag(lag: Lag) -> str:
    if lag.doubt:
        return f"left at 0: {lag.doubt}"
    order = "before" if lag.lines < 0 else "after"
    return f"blue sees a spot {abs(lag.lines):.2f} ± {lag.uncertainty:.2f} lines {order} red"
