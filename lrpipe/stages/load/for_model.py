"""Opening the rows that a saved model is to score."""

from collections.abc import Sequence

from lrpipe.config.rules import Kind
from lrpipe.config.settings import Config
from lrpipe.errors import DataError
from lrpipe.inputs.choice import Choice
from lrpipe.inputs.formulas import inputs_of
from lrpipe.inputs.kinds import Label, Use, Value, kind_of
from lrpipe.inputs.prepare import Prepare
from lrpipe.inputs.source import Data, Source, Workplace, open_source
from lrpipe.inputs.spec import InputSpec, ancestry
from lrpipe.inputs.window import DateWindow
from lrpipe.model.forecaster import Forecaster
from lrpipe.model.model import Model
from lrpipe.stages.load.columns import NEEDS_DATES, choosing_columns, compile_formulas


def open_for(
    model: Model | Forecaster,
    config: Config,
    data: "Data | None",
    workplace: Workplace,
    more: Sequence[str],
    every_column: bool,
) -> Source:
    """Return the source, which must have the model's inputs. `more` are other columns that it is known to have."""
    chosen_by = ancestry(choosing_columns(config.load), config.load.derive)[0]
    names = list(dict.fromkeys([*model.inputs, *chosen_by, *more]))
    source = open_source(config.load, data, workplace, names, every_column=every_column)
    source.require_in_every_file(name for name in model.inputs if not _may_be_missing(model, name))
    return source


def _may_be_missing(model: Model | Forecaster, name: str) -> bool:
    return name in model.spec.defaults or all(rule.nullable for rule in model.rules.get(name, ()))


def choice_of_rows(config: Config, source: Source, known: InputSpec, extras: Sequence[str] = ()) -> Choice | None:
    """Return what applies the config's window and `where`, and reads the `extras`, if there is any of these.

    A column that the model reads has the kind that is `known` from it.
    """
    load, window = config.load, DateWindow.of(config.load)
    inputs, derive = ancestry([*choosing_columns(load), *extras], load.derive)
    if not (inputs or derive or load.where):
        return None
    declared = {name: kind for name, rule in config.validation.columns.items() if (kind := rule.kind())}
    in_formulas = {name for sql in (load.where, *map(load.derive.get, derive)) if sql for name in inputs_of(sql, "")}
    uses: dict[str, Use] = {
        name: Value(is_compared=True) if name in in_formulas else Label() for name in (*inputs, *derive)
    }
    kinds: dict[str, Kind] = {name: "str" for name in inputs if name not in in_formulas}
    kinds |= {name: kind for name, kind in (declared | known.inputs).items() if name in inputs}
    if window and window.column not in derive and kinds.get(window.column) != "date":
        kinds[window.column] = "datetime"
    open_uses = {name: uses[name] for name in inputs if name not in kinds}
    kinds |= {name: kind_of(uses[name], votes) for name, votes in source.votes(open_uses, every_row=True).items()}
    derived, where = compile_formulas(load, derive, kinds, uses, declared)
    spec = InputSpec(dialect=source.dialect, inputs=kinds, derived=derived, compared=tuple(sorted(in_formulas)))
    if window and spec.kinds[window.column] not in ("date", "datetime"):
        raise DataError(f"load.derive.{window.column} does not give dates, which load.window needs.", NEEDS_DATES)
    return Choice(Prepare(spec, where, window=window, as_of=load.as_of), tuple(extras))
