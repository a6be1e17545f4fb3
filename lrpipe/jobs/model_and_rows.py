"""MODEL and DATA, as `predict`, `evaluate` and `forecast` take them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from lrpipe.config.reading import ConfigSource, read_config, refuse_other_keys
from lrpipe.config.settings import Config, Target
from lrpipe.errors import ConfigError
from lrpipe.inputs.source import Data
from lrpipe.jobs.load_model import Provenance, load_with_provenance, refuse_failed_run
from lrpipe.model.forecaster import Forecaster
from lrpipe.model.model import Model
from lrpipe.tracking.address import is_typed

ModelSource: TypeAlias = Model | str | os.PathLike[str]
RowsSource: TypeAlias = "Data | ConfigSource"
M = TypeVar("M", Model, Forecaster)

_OTHER_KIND = {
    Model: ("is a forecast, which needs a history", "Use lrpipe forecast. To judge it on newer data, run its config."),
    Forecaster: ("scores rows, and is not a forecast", "Use lrpipe predict, or run a config that has forecast."),
}


@dataclass(frozen=True)
class ModelAndRows(Generic[M]):
    model: M
    provenance: Provenance
    config: Config  # its `load` chooses the rows, and reads text as the model's did unless it says otherwise
    source: ConfigSource  # that the config was read from
    data: "Data | None"  # unless the config names it

    @staticmethod
    def of(
        kind: type[M],
        model: M | str | os.PathLike[str],
        rows: RowsSource,
        overrides: Mapping[str, Any],
        settable: Sequence[str],
    ) -> "ModelAndRows[M]":
        """Return them, given the kind of model that is needed, and the keys that `overrides` may change."""
        refuse_other_keys(overrides, settable)
        source, data = _parted(rows)
        if data is not None and overrides.keys() & {"load.path", "load.database", "load.query"}:
            raise ConfigError("the data is given twice.", "Give it as DATA or by --set, and not both.")
        config = read_config(source, overrides, needs_target=False)
        loaded: Model | Forecaster
        if isinstance(model, Model | Forecaster):
            loaded, provenance = model, Provenance("a model in memory")
        else:
            loaded, provenance = load_with_provenance(os.fspath(model), config.track.uri, is_typed(overrides))
        if not isinstance(loaded, kind):
            what, advice = _OTHER_KIND[kind]
            raise ConfigError(f"{provenance.reference} {what}.", advice)
        spelling = {name: value for name, value in loaded.spec.dialect if name not in config.load.model_fields_set}
        if isinstance(data, str | os.PathLike):
            spelling["path"] = (os.fspath(data) if "://" in str(data) else os.path.abspath(data),)
        changes = {"load": config.load.model_copy(update=spelling), "target": Target(column=loaded.target)}
        return ModelAndRows(loaded, provenance, config.model_copy(update=changes), source, data)

    @staticmethod
    def to_score(
        kind: type[M], model: M | str | os.PathLike[str], rows: RowsSource, overrides: Mapping[str, Any]
    ) -> "ModelAndRows[M]":
        """Return them for `predict` or `forecast`, which refuse the model of a run that failed a gate."""
        if isinstance(model, str | os.PathLike):
            refuse_failed_run(os.fspath(model))
        return ModelAndRows.of(kind, model, rows, overrides, ("load", "track.uri"))


def _parted(rows: RowsSource) -> "tuple[ConfigSource, Data | None]":
    """Return a config, and the data if that is what was given."""
    if isinstance(rows, str | os.PathLike) and os.fspath(rows).lower().endswith((".yaml", ".yml")):
        return rows, None
    if isinstance(rows, Mapping) and (isinstance(rows.get("load"), Mapping) or isinstance(rows.get("extends"), str)):
        return rows, None
    return {}, rows
