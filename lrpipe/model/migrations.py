"""From each released format of model.json to the next. A migrated model scores as it did when it was saved."""

from collections.abc import Callable
from typing import Any

Stored = dict[str, Any]


def _from_format_1(model: Stored) -> Stored:
    # All the groups shared one centre and one scale for each number.
    basis, groups = model["basis"], len(model["groups"])
    numbers = [*(each for each in basis["inputs"] if not each["categorical"]), basis["target"]]
    model["centres"] = [[each["centre"] for each in numbers]] * groups
    model["scales"] = [[each["scale"] for each in numbers]] * groups
    basis["features"] = list(map(_feature_of_format_1, basis.pop("inputs")))
    basis["target"], basis["scale"] = basis["target"]["name"], {"kind": "log" if basis.pop("log") else "none"}
    model["has_model"], model["ranges"] = model.pop("fitted"), model.pop("spreads")
    if "intervals" in model:
        model["intervals"]["df_resid"] = model["intervals"].pop("freedom")
    spec = model["spec"] = model.pop("recipe")
    # Its coefficients suit its formulas as Polars ran them, and the century that it gave to a year of two digits.
    for derived in spec["derived"].values():
        derived["compiled"] = derived["sql"]
    spec["dialect"]["first_year"] = 1970
    model["rules"] = {name: [rule] for name, rule in model["rules"].items()}
    return model | {"format": 2}


def _feature_of_format_1(feature: Stored) -> Stored:
    if feature["categorical"]:
        return {"kind": "categorical", "name": feature["name"], "fold_case": feature["fold_case"]}
    return {"kind": "polynomial", "name": feature["name"], "degree": feature["degree"], "missing": feature["missing"]}


_STEPS: dict[int, Callable[[Stored], Stored]] = {1: _from_format_1}


def migrated(model: Stored) -> Stored:
    """Return a stored model's JSON in the present format."""
    while model["format"] in _STEPS:
        model = _STEPS[model["format"]](model)
    return model
