"""What a camera inspects a piece with."""

from collections.abc import Sequence
from typing import NamedTuple

from linescan.core.camera import Camera
from linescan.core.piece import Setup, Setups
from linescan.inference.scorer import Scorer


class LoadedRecipe(NamedTuple):
    scorer: Scorer
    camera: Camera  # It has the recipe's name and rules.
    pieces: tuple[str, ...] = ()  # Patterns for the names of the pieces that take it.

    @property
    def setup(self) -> Setup:
        model, camera = self.scorer.model, self.camera
        return Setup(
            models=(model.id,),
            threshold=model.spec.threshold,
            decide=camera.decide,
            recipe=camera.recipe,
            calibration=camera.calibration.id if camera.calibration else None,
            mm_per_line=camera.mm_per_line,
            mm_per_column=camera.mm_per_column,
            side=camera.side,
            route=camera.route,
            rules=camera.rules,
            partners=camera.partners,
        )


def setups_of(recipes: Sequence[LoadedRecipe]) -> Setups:
    return Setups(tuple((recipe.setup, recipe.pieces) for recipe in recipes))
