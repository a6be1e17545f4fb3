"""The kinds of feature. Each says which columns of the basis it has, and which terms it makes of them.

A kind is either dense, with a number in each of its columns, or coded, with each row in just one of them. An
absorbed category has no columns at all.
"""

from typing import Annotated, Any, assert_never

from pydantic import Field

from lrpipe.config.rules import Kind
from lrpipe.config.settings import Feature
from lrpipe.design.features.absorbed import Absorbed
from lrpipe.design.features.categorical import Categorical
from lrpipe.design.features.curve import knots_of
from lrpipe.design.features.cycle import Cycle
from lrpipe.design.features.polynomial import Polynomial
from lrpipe.design.features.shrunk import Shrunk
from lrpipe.design.features.spline import Spline

__all__ = ["Absorbed", "Categorical", "CodedFeature", "DenseFeature", "FeatureKind", "Polynomial", "feature_for"]

DenseFeature = Polynomial | Spline | Cycle  # the union of the kinds that extend `Dense`
CodedFeature = Categorical | Shrunk
FeatureKind = Annotated[DenseFeature | CodedFeature, Field(discriminator="kind")]


def feature_for(name: str, options: Feature, column: Kind, shrinks_everything: bool = False) -> FeatureKind:
    """Return the feature that a config's options make of a column of some kind."""
    kind = options.declared_type or ("categorical" if column in ("str", "bool") else "numeric")
    match kind:
        case "categorical":
            is_shrunk = options.shrink or (shrinks_everything and not options.reference)
            return (Shrunk if is_shrunk else Categorical)(name=name, fold_case=options.case == "fold")
        case "numeric":
            return _numeric(name, options)
        case _:
            assert_never(kind)


def _numeric(name: str, options: Feature) -> DenseFeature:
    shared: dict[str, Any] = {
        "name": name,
        "missing": options.missing,
        "transform": options.transform,
        "clip": options.clip,
    }
    if not options.smooth:
        return Polynomial(degree=options.degree, **shared)
    size = knots_of(options)
    return Cycle(size=size, period=options.period, **shared) if options.period else Spline(size=size, **shared)
