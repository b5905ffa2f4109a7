"""The looks that good surface has, as a mixture of Gaussians, and how far a tile is from them.

One Gaussian will not do: bright strip, stained strip and the dark beyond its edge are all normal,
and much that lies between them is not.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from linescan.core.frame import Scores
from linescan.inference.graph.layers import Activation, Convolution, Layer, Weights
from linescan.training.methods.clean_only.texture import with_varied_exposure

SAMPLE = 16_000  # Tiles that a fit takes at random.
SEARCHED, RARE_SHARE = 160_000, 0.03  # Of this many, it adds the share that fits worst.
ROUNDS = 6  # Of expectation and maximisation, before the rare tiles join and again after.
TILES_PER_LOOK = 600  # Tiles overlap, so with fewer a look's covariance is mostly chance.
LEAST_VARIANCE = 2e-3  # Of a logarithm: a change of 4 % is never remarkable.
CHUNK = 4096
SLOPE = 2  # Of the logit against the logarithm of distance: gentle, so scores do not saturate.


@dataclass(frozen=True)
class Mixture:
    means: Scores  # [looks, features]
    whitening: Scores  # [looks, features, features], applied on the right
    penalties: Scores  # [looks]: more for a look that is rare or loose, and at least 1

    def distances(self, tiles: Scores) -> Scores:
        """Each tile's distance from the nearest look: about twice its negative log likelihood."""
        chunks = np.split(tiles, range(CHUNK, len(tiles), CHUNK))
        return np.concatenate([self.costs(chunk).min(axis=0) for chunk in chunks])

    def costs(self, tiles: Scores) -> Scores:
        """The distance from each look, as [looks, tiles]."""
        white = tiles @ self.whitening - self.means[:, None] @ self.whitening
        costs: Scores = np.einsum("ltf,ltf->lt", white, white) + self.penalties[:, None]
        return costs

    def layers(self, limit: float) -> list[Layer]:
        """The layers that turn features into the logits of (clean, anomaly): see `score_of`."""
        looks, features = self.means.shape
        # Working in multiples of the limit, and then in logarithms, suits half precision.
        whitening = self.whitening.astype(np.float64) / np.sqrt(limit)
        centres = self.means[:, None] @ whitening
        return [
            _linear(whitening.transpose(0, 2, 1).reshape(-1, features), -centres.ravel()),
            Activation("Square"),
            _linear(np.eye(looks).repeat(features, axis=1), self.penalties / limit),
            Activation("Log"),
            _linear(np.eye(looks), np.full(looks, np.log(limit))),
            *_minimum(looks),
            _linear(np.array([[0.0], [SLOPE]]), np.array([SLOPE * np.log(limit), 0])),
        ]


def score_of(distance: float, limit: float) -> float:
    """A tile scores 0.5 at the limit, 0.8 at twice the limit, and 0.99 at ten times."""
    return float(1 / (1 + (limit / distance) ** SLOPE))


def fit_mixture(tiles: Scores, looks: int, rng: Generator) -> Mixture:
    chosen = rng.choice(len(tiles), min(SEARCHED, len(tiles)), replace=False)
    searched = with_varied_exposure(tiles[chosen], rng)
    sample = searched[:SAMPLE]
    looks = max(1, min(len(sample) // TILES_PER_LOOK, looks))
    mixture = _refined(_estimate(sample, _first_memberships(sample, looks, rng)), sample)
    # False alarms come from what is rare but normal, which a random sample leaves poorly fitted.
    rare = np.argsort(-mixture.distances(searched))[: int(RARE_SHARE * len(searched))]
    return _refined(mixture, np.concatenate([sample, searched[rare]]))


def _first_memberships(tiles: Scores, looks: int, rng: Generator) -> Scores:
    """Group tiles around seeds that lie far apart (k-means++), so that rare looks get one too."""
    gaps = [np.square(tiles - tiles[0]).sum(axis=1)]
    while len(gaps) < looks:
        weights = np.min(gaps, axis=0).astype(np.float64) + 1e-12  # All tiles may be alike.
        seed = tiles[rng.choice(len(tiles), p=weights / weights.sum())]
        gaps.append(np.square(tiles - seed).sum(axis=1))
    return np.eye(looks, dtype=np.float32)[:, np.argmin(gaps, axis=0)]


def _refined(mixture: Mixture, tiles: Scores) -> Mixture:
    for _ in range(ROUNDS):
        costs = mixture.costs(tiles)
        # The cap keeps the arithmetic off denormal numbers, which are slow.
        likelihoods = np.exp(-np.minimum(costs - costs.min(axis=0), 60) / 2)
        mixture = _estimate(tiles, likelihoods / likelihoods.sum(axis=0))
    return mixture


def _estimate(tiles: Scores, memberships: Scores) -> Mixture:
    memberships = memberships[memberships.sum(axis=1) > 0.5]  # A look may lose all its tiles.
    counts, features = memberships.sum(axis=1), tiles.shape[1]
    means = memberships @ tiles / counts[:, None]
    scatter = [
        (offsets := tiles - mean).T * share @ offsets
        for mean, share in zip(means, memberships, strict=True)
    ]
    covariances = np.array(scatter) / counts[:, None, None] + LEAST_VARIANCE * np.eye(features)
    whitening = np.linalg.cholesky(np.linalg.inv(covariances))
    looseness = np.linalg.slogdet(covariances / LEAST_VARIANCE).logabsdet
    penalties = 1 + looseness - 2 * np.log(counts / len(tiles))
    return Mixture(means, whitening.astype(np.float32), penalties.astype(np.float32))


def _minimum(channels: int) -> Iterator[Layer]:
    """The least of channels that are not negative, by pairs: min(a, b) is a - relu(a - b)."""
    while channels > 1:
        pairs = (channels + 1) // 2
        firsts, seconds = np.eye(channels)[:pairs], np.eye(channels)[-pairs:]
        yield _linear(np.vstack([firsts, firsts - seconds]), np.zeros(2 * pairs))
        yield Activation("Relu")
        yield _linear(np.hstack([np.eye(pairs), -np.eye(pairs)]), np.zeros(pairs))
        channels = pairs


def _linear(matrix: Weights, bias: Weights | Scores) -> Convolution:
    return Convolution(matrix[:, :, None, None], bias.astype(np.float64))
