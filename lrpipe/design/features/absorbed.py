"""A category with no columns in the basis. Its levels' effects are taken out of the other columns instead."""

from typing import Literal

from lrpipe.design.features.categorical import Labelled


class Absorbed(Labelled):
    kind: Literal["absorbed"] = "absorbed"
    is_shrunk: bool = False  # whether the effects are random, as those of a `Shrunk` category with fewer levels are
