"""Reading a config for a job."""

from collections.abc import Iterator, Mapping
from typing import Any

from lrpipe.config.coherence import Conflict
from lrpipe.config.reading import ConfigSource, read_config, refuse_other_keys
from lrpipe.config.settings import Config
from lrpipe.tracking.address import Address, is_typed, resolve


def runnable_config(source: ConfigSource, overrides: Mapping[str, Any] | None = None) -> Config:
    """Return a config whose settings all go together, those that only its estimators can judge included."""
    return read_config(source, overrides, _fit_conflicts)


def store_address(source: ConfigSource, overrides: Mapping[str, Any]) -> Address:
    """Return the MLflow store for a command that has no use for any other setting."""
    refuse_other_keys(overrides, ["track.uri"])
    config = read_config(source, overrides, needs_target=False)
    return resolve(config.track.uri, is_typed(overrides))


def _fit_conflicts(config: Config) -> Iterator[Conflict]:
    """Return what the estimators find.

    The estimators load NumPy and Polars, which the refusal of a misspelt key should not wait for.
    """
    from lrpipe.stages.fit.combinations import fit_conflicts

    return fit_conflicts(config)
