"""What a feature learns its terms from, and what it learns. `design/terms.py` has the algebra."""

from dataclasses import dataclass

from lrpipe.config.settings import Feature
from lrpipe.inputs.levels import Level
from lrpipe.numeric import Array


@dataclass(frozen=True)
class Learning:
    """One feature in some training rows. Each array's first axis runs over the groups."""

    options: Feature
    sums: Array  # groups × the feature's columns, unweighted
    rows: Array
    levels: tuple[Level, ...]  # empty for a dense feature
    centre: Array  # of a dense feature, whose first column is z = (x − centre) / scale
    scale: Array
    is_alone: bool  # as opposed to being a member of an interaction
    is_centred: bool  # whether a number is measured from its mean before powers and products are taken
    has_reference: bool  # whether a category leaves one level out, for the intercept to stand for


@dataclass(frozen=True)
class Coding:
    """As `Terms`, for one feature with c columns and t terms. Place 0 on both axes of each map is the constant."""

    names: list[str]  # of the t terms
    in_basis: Array  # groups × (1 + c) × (1 + t)
    reporting: Array  # groups × (1 + t) × (1 + c)
    units: Array  # groups × t
