"""MODEL and DATA, as `predict` and `evaluate` take them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from lrpipe.config.reading import ConfigSource, read_config, refuse_other_keys
from lrpipe.config.settings import Config, Target
from lrpipe.errors import ConfigError
from lrpipe.inputs.source import Data
from lrpipe.jobs.load_model import Provenance, load_with_provenance
from lrpipe.model.model import Model
from lrpipe.tracking.address import is_typed

ModelSource: TypeAlias = Model | str | os.PathLike[str]
RowsSource: TypeAlias = "Data | ConfigSource"


@dataclass(frozen=True)
class ModelAndRows:
    model: Model
    provenance: Provenance
    config: Config  # its `load` chooses the rows, and reads text as the model's did unless it says otherwise
    file: Path | None  # of the config, if there is one
    data: "Data | None"  # unless the config names it

    @staticmethod
    def of(
        model: ModelSource, rows: RowsSource, overrides: Mapping[str, Any], settable: Sequence[str]
    ) -> "ModelAndRows":
        """Return them, given the sections and keys that `overrides` may change."""
        refuse_other_keys(overrides, settable)
        source, data = _parted(rows)
        if data is not None and overrides.keys() & {"load.path", "load.database", "load.query"}:
            raise ConfigError("the data is given twice.", "Give it as DATA or by --set, and not both.")
        config = read_config(source, overrides, defaults={"target": "(the model's)"})
        if isinstance(model, Model):
            loaded, provenance = model, Provenance("a model in memory")
        else:
            loaded, provenance = load_with_provenance(os.fspath(model), config.track.uri, is_typed(overrides))
        spelling = {name: value for name, value in loaded.spec.dialect if name not in config.load.model_fields_set}
        if isinstance(data, str | os.PathLike):
            spelling["path"] = (os.fspath(data) if "://" in str(data) else os.path.abspath(data),)
        changes = {"load": config.load.model_copy(update=spelling), "target": Target(column=loaded.layout.basis.target)}
        file = None if isinstance(source, Mapping) else Path(source)
        return ModelAndRows(loaded, provenance, config.model_copy(update=changes), file, data)


def _parted(rows: RowsSource) -> "tuple[ConfigSource, Data | None]":
    """Return a config, and the data if that is what was given."""
    if isinstance(rows, str | os.PathLike) and os.fspath(rows).lower().endswith((".yaml", ".yml")):
        return rows, None
    if isinstance(rows, Mapping) and (isinstance(rows.get("load"), Mapping) or isinstance(rows.get("extends"), str)):
        return rows, None
    return {}, rows
