"""The scale on which the target is fitted, and the way back to its own units."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from lrpipe.config.base import Section
from lrpipe.config.settings import Target
from lrpipe.numeric import Array


class Identity(Section):
    kind: Literal["none"] = "none"

    is_linear: ClassVar[bool] = True  # if so, the summary gives the errors in the target's units, with no more passes
    needs_positive: ClassVar[bool] = False

    def label(self, target: str) -> str:
        return target

    def to_fitted(self, values: Array) -> Array:
        return values

    def from_fitted(self, values: Array) -> Array:
        return values

    def as_effect(self, change: Array) -> Array:
        return change


class Log(Section):
    """exp(fit) is a median. It is multiplied by Duan's smearing factor, the mean of exp(residual), to give a mean."""

    kind: Literal["log"] = "log"

    is_linear: ClassVar[bool] = False
    needs_positive: ClassVar[bool] = True

    def label(self, target: str) -> str:
        return f"log({target})"

    def to_fitted(self, values: Array) -> Array:
        return np.log(values)

    def from_fitted(self, values: Array) -> Array:
        with np.errstate(over="ignore"):  # what overflows is refused where it is used
            return np.exp(values)

    def as_effect(self, change: Array) -> Array:
        """Return a change in the fit as a percentage of the target."""
        return 100 * (self.from_fitted(change) - 1)


Scale = Annotated[Identity | Log, Field(discriminator="kind")]


def scale_for(target: Target) -> Scale:
    match target.transform:
        case "none":
            return Identity()
        case "log":
            return Log()
