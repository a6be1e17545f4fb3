"""NIST's certified regressions, through the command line. LRPIPE_STRD_DIR names the folder that holds them."""

import json
import math
import os
from fractions import Fraction
from pathlib import Path

import polars as pl
import pytest

from tests.support import cli, job

FOLDER = os.environ.get("LRPIPE_STRD_DIR")
PROBLEMS = ["norris", "pontius", "noint1", "noint2", "filip", "longley", *(f"wampler{at}" for at in range(1, 6))]


def correct_digits(found, certified):
    errors = [abs(Fraction(a) - Fraction(b)) / (abs(Fraction(b)) or 1) for a, b in zip(found, certified, strict=True)]
    return -math.log10(max(*errors, 1e-15))


@pytest.mark.skipif(not FOLDER, reason="LRPIPE_STRD_DIR is not set")
@pytest.mark.parametrize("name", PROBLEMS)
def test_certified_digits(name):
    problem = json.loads(Path(FOLDER, "certified.json").read_text())[name]
    config = job(
        load={"path": f"{FOLDER}/{name}.csv"},
        features={each: {"degree": problem["degree"]} for each in problem["features"]},
        split={"test": 0},
        fit={"intercept": problem["intercept"]},
    )
    cli("run", config, "--out", "out", "--no-track")
    table = pl.read_csv("out/coefficients.csv")
    digits = (
        correct_digits(table["estimate"], problem["coefficients"]),
        correct_digits(table["std_error"], problem["std_errors"]),
    )
    print(f"{name}: {digits[0]:.1f} on coefficients, {digits[1]:.1f} on standard errors")
    assert digits[0] >= 12
    assert digits[1] >= 9
