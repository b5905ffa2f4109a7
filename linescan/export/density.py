"""Defects per metre, which is how head checks and other swarms are judged."""

import math
from collections import Counter
from collections.abc import Iterable


def per_metre(places_m: Iterable[float]) -> Counter[int]:
    """Count the defects in each whole metre. Metre 12 runs from 12.0 up to 13.0."""
    return Counter(map(math.floor, places_m))
