"""The kinds of feature. Each says which columns of the basis it has, and which terms it makes of them.

A kind is either dense, with a number in each of its columns, or coded, with each row in just one of them.
"""

from typing import Annotated, assert_never

from pydantic import Field

from lrpipe.config.rules import Kind
from lrpipe.config.settings import Feature
from lrpipe.design.features.categorical import Categorical
from lrpipe.design.features.polynomial import Polynomial

__all__ = ["Categorical", "CodedFeature", "DenseFeature", "FeatureKind", "Polynomial", "feature_for"]

DenseFeature = Polynomial  # the union of the kinds that extend `Dense`
CodedFeature = Categorical
FeatureKind = Annotated[DenseFeature | CodedFeature, Field(discriminator="kind")]


def feature_for(name: str, options: Feature, column: Kind) -> FeatureKind:
    """Return the feature that a config's options make of a column of some kind."""
    kind = options.type or ("categorical" if column in ("str", "bool") else "numeric")
    match kind:
        case "categorical":
            return Categorical(name=name, fold_case=options.case == "fold")
        case "numeric":
            return Polynomial(name=name, degree=options.degree, missing=options.missing)
        case _:
            assert_never(kind)
