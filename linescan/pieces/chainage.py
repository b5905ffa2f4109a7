"""Turn the encoder's count into chainage: the metres by which a crew finds a place on a track."""

from bisect import bisect_right
from operator import itemgetter

from linescan.core.route import Route

_encoder_m = itemgetter(0)


def chainage_m(route: Route, along_mm: float, head_mm: float) -> float:
    """`head_mm` is the encoder's position at the run's first line.

    The start counts as a milepost. Between two the error is spread evenly, and beyond the
    outermost the encoder is believed.
    """
    here = (along_mm - head_mm) / 1000
    after = bisect_right(route.mileposts, here, key=_encoder_m)
    start = (0.0, route.start_m)
    posts = [*route.mileposts[max(after - 1, 0) : after + 1], start]
    behind = max((post for post in posts if post[0] <= here), key=_encoder_m, default=None)
    ahead = min((post for post in posts if post[0] > here), key=_encoder_m, default=None)
    slope = 1.0 if route.increasing else -1.0
    if behind and ahead:
        slope = (ahead[1] - behind[1]) / (ahead[0] - behind[0])
    encoder, chainage = behind or ahead or start
    return round(chainage + slope * (here - encoder), 3)
