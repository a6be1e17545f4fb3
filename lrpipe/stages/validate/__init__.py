"""Validate: check every row against a pandera schema, and account for each one that fails."""

from lrpipe.stages.validate.repeats import find_repeats
from lrpipe.stages.validate.validator import Validator, validator
from lrpipe.stages.validate.verdict import Failure, Validation, verdict

__all__ = ["Failure", "Validation", "Validator", "find_repeats", "validator", "verdict"]
