"""How a rail and its camera look: all that stays the same from one strip to the next."""

import math
from dataclasses import dataclass, replace

from numpy.random import Generator

MM_PER_PIXEL = 0.23


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


@dataclass(frozen=True)
class Look:
    """The defaults are a typical worn rail. Strengths are fractions of the local brightness."""

    # The lights
    level: float = 105.0  # mean grey level
    balance: float = 1.04  # red over blue
    elevation: float = 25.0  # degrees above the rail
    shadows: float = 0.6  # share of the direct light that a cast shadow takes away
    ambient: float = 0.12  # share of the light that comes from no direction
    falloff: float = 0.45  # darkening towards the sides, where the head curves away
    skew: float = 0.05  # how much the two lights disagree across the rail
    drift: float = 0.04  # slow change of brightness along the rail

    # The steel
    gloss: float = 0.4  # glints on slopes that mirror a light into the camera
    band: float = 0.35  # how much brighter the running band is than the shoulders
    band_centre: float = 0.47  # of the width
    band_width: float = 0.52  # of the width
    polish: float = 0.65  # share of the texture that wheels have worn off the band
    rust: float = 0.12  # redness of the shoulders
    grain: float = 0.075  # fine variation of albedo
    grain_size: float = 0.7  # pixels
    roughness: float = 0.035  # fine variation of slope
    streaks: float = 0.035  # lengthwise wear lines
    mottle: float = 0.06  # cloudy patches
    waviness: float = 0.015  # long, gentle slopes
    irregularity: float = 0.8  # share of cavities and bumps that are not Gaussian

    # The camera
    blur: float = 0.55  # standard deviation, pixels
    motion_blur: float = 1.0  # lines travelled in one exposure
    crosstalk: float = 0.04  # share of each light that lands in the other channel
    shot_noise: float = 0.15  # grey levels, at a level of 1; grows with the root of the level
    read_noise: float = 1.0  # grey levels
    column_noise: float = 0.005  # fixed gain error of each column
    pattern: int = 0  # seeds the fixed patterns: column gains, wear lines, the ends of strips

    @classmethod
    def random(cls, rng: Generator) -> Look:
        """Draw far more widely than any one camera varies. One look in five is plain."""

        def often(low: float, high: float) -> float:
            # An effect that is always present becomes one that a model relies on.
            return rng.uniform(low, high) if rng.random() < 0.75 else 0.0

        level = rng.uniform(35, 190)
        look = cls(
            level=level,
            balance=math.exp(often(-0.35, 0.35)),
            elevation=rng.uniform(12, 42),
            shadows=often(0.1, 0.9),
            ambient=often(0.02, 0.3),
            falloff=often(0.05, 0.6),
            skew=often(-0.2, 0.2),
            drift=often(0.01, 0.12),
            gloss=often(0.05, 1.2),
            band=often(-0.4, 0.6),
            band_centre=rng.uniform(0.35, 0.65),
            band_width=rng.uniform(0.25, 0.8),
            polish=often(0.2, 0.8),
            rust=often(0.0, 0.2),
            grain=log_uniform(rng, 0.01, 0.13),
            grain_size=log_uniform(rng, 0.4, 2.2),
            roughness=log_uniform(rng, 0.005, 0.06),
            streaks=often(0.005, 0.07),
            mottle=often(0.01, 0.1),
            waviness=often(0.0, 0.04),
            irregularity=rng.uniform(0.5, 1.0),
            blur=often(0.3, 1.2),
            motion_blur=1.0 + often(0.0, 1.5) ** 2,
            crosstalk=often(0.0, 0.18),
            shot_noise=often(0.05, 0.45),
            read_noise=log_uniform(rng, 0.5, min(9.0, 0.08 * level)),
            column_noise=often(0.0, 0.025),
            pattern=int(rng.integers(2**32)),
        )
        return look._plain(rng) if rng.random() < 0.2 else look

    def _plain(self, rng: Generator) -> Look:
        """Nearly flat grey and noise, with mostly Gaussian pits shaded by their slope alone."""
        return replace(
            self,
            balance=self.balance**0.3,
            elevation=12.0,
            shadows=0.0,
            ambient=0.0,
            falloff=self.falloff / 6,
            skew=0.0,
            drift=self.drift / 4,
            gloss=0.0,
            band=0.0,
            polish=0.0,
            rust=0.0,
            grain=self.grain * rng.uniform(0.0, 0.5),
            roughness=0.0,
            streaks=0.0,
            mottle=self.mottle / 4,
            waviness=0.0,
            irregularity=0.2,
            blur=self.blur / 2,
            motion_blur=1.0,
            crosstalk=0.0,
            read_noise=self.level * log_uniform(rng, 0.01, 0.09),
            column_noise=0.0,
        )
