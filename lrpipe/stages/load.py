"""Load: open the data, and settle which columns are features and of what kind each column is."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from lrpipe import limits
from lrpipe.config.rules import Kind
from lrpipe.config.search import candidates, features_of
from lrpipe.config.settings import CATEGORICAL_OPTIONS, NUMERIC_OPTIONS, Config, Feature
from lrpipe.errors import ConfigError, DataError
from lrpipe.inputs import formulas
from lrpipe.inputs.cells import DTYPES, is_scalar
from lrpipe.inputs.kinds import is_padded_code, native_kind
from lrpipe.inputs.source import Data, Source, Workplace, open_source
from lrpipe.inputs.spec import Derived, InputSpec, ancestry
from lrpipe.stream.columns import column, folded, is_row_label, label
from lrpipe.stream.stream import Stream
from lrpipe.wording import listed, quoted

Searched = list[tuple[str, Feature]]  # the features of every candidate


@dataclass(frozen=True)
class Loaded:
    config: Config  # with its features listed
    source: Source
    spec: InputSpec

    def stream(self, names: Iterable[str] | None = None) -> Stream:
        """The rows that pass `where`, with all of the run's columns or only these."""
        spec = self.spec if names is None else self.spec.only([*names, *_where_inputs(self.config)])
        return self.source.stream(spec, self.config.load.where)


def load(config: Config, data: Data | None, workplace: Workplace) -> Loaded:
    named = _named(config, features_of(candidates(config)))
    source = open_source(config.load, data, ancestry(named, config.load.derive)[0], workplace)
    if config.features is None:
        config = config.model_copy(update={"features": dict.fromkeys(_spare_columns(config, named, source), Feature())})
    features = features_of(candidates(config))
    spec = _recipe(config, features, source)
    _check_kinds(config, features, spec.kinds, source)
    return Loaded(config, source, spec)


def _where_inputs(config: Config) -> list[str]:
    return formulas.inputs_of(config.load.where, "load.where") if config.load.where else []


def _named(config: Config, features: Searched) -> list[str]:
    """Every column that the config mentions."""
    rules = [*config.validation.columns, *config.validation.unique]
    names = [*config.roles(), *dict(features), *rules, *_where_inputs(config), *config.load.derive]
    return list(dict.fromkeys(names))


def _spare_columns(config: Config, named: list[str], source: Source) -> list[str]:
    """Columns with no other role. A unique one names the row, and one made like the target leaks it."""
    derive = config.load.derive
    target_inputs = {
        config.target.column,
        *(name for part in ancestry([config.target.column], derive) for name in part),
    }
    leaking = [name for name in derive if target_inputs & set(ancestry([name], derive)[0])]
    unique = [name for name, rule in config.validation.columns.items() if rule.unique]
    taken = {folded(name) for name in (*config.roles(), *target_inputs, *leaking, *unique)}
    if len(source.header) > limits.TERMS:
        problem = f"{source.name} has {len(source.header):,} columns; the limit is {limits.TERMS:,} terms."
        raise DataError(problem, "List the features to use.")
    dtypes = source.dtypes()
    # The config's own spelling of a name wins, so that its rules and interactions apply to the feature.
    spelling = {folded(name): name for name in named if name not in source.header}
    names = [spelling.get(folded(name), name) for name in source.header if is_scalar(dtypes[label(name)])]
    return [name for name in dict.fromkeys([*names, *derive]) if folded(name) not in taken and not is_row_label(name)]


def _recipe(config: Config, features: Searched, source: Source) -> InputSpec:
    inputs, derive = ancestry(_named(config, features), config.load.derive)
    rules = config.validation.columns
    declared = {name: kind for name, rule in rules.items() if (kind := rule.kind())}
    numeric = {config.target.column, config.fit.weights or ""}
    numeric |= {name for name, options in features if options.type == "numeric"}
    unique = {*config.validation.unique, *(name for name, rule in rules.items() if rule.unique)}
    labels = {*config.keys(), *(name for name, options in features if options.type == "categorical")}
    labels = (labels | (unique - dict(features).keys())) - numeric
    # A rule is for the column that comes out of load.derive, where that replaces one of the file's.
    stated = {name: declared[name] for name in inputs if name in declared and name not in derive}
    found = source.kinds(inputs, labels - {*derive}, numeric, stated)
    found |= {name: "float" for name, options in features if options.type == "numeric" and found.get(name) == "bool"}
    in_formulas = {*_where_inputs(config), *ancestry(derive, config.load.derive)[0]}
    found |= dict.fromkeys(
        _codes(config, features, source.head(inputs).frame, {*inputs} - numeric - in_formulas), "str"
    )
    schema = pl.Schema({label(name): DTYPES[kind] for name, kind in found.items()})
    derived = {}
    for name in derive:
        sql = config.load.derive[name]
        dtype = formulas.check_formula(sql, f"load.derive.{name}", schema)
        kind = "float" if name in numeric and dtype == pl.Boolean else native_kind(dtype, name in labels)
        derived[name] = Derived(sql=sql, kind=declared.get(name) or kind or "str")
        schema[label(name)] = DTYPES[derived[name].kind]
    if config.load.where and formulas.check_formula(config.load.where, "load.where", schema) != pl.Boolean:
        raise ConfigError("load.where: this is not a condition.", "Write a comparison, such as area <= 4000.")
    compared = labels | in_formulas
    compared |= {name for name, rule in rules.items() if rule.checks()}
    compared &= found.keys()
    return InputSpec(dialect=source.dialect, inputs=found, derived=derived, compared=tuple(sorted(compared)))


def _codes(config: Config, features: Searched, head: pl.DataFrame, names: set[str]) -> list[str]:
    """Features such as 02139, of which the config says nothing. As text, they make the fit ask what they are."""
    names = (names & dict(features).keys()) - {*config.roles(), *config.validation.columns}
    names -= {name for name, options in features if {*options.changed()} & {*NUMERIC_OPTIONS}}
    return [name for name in names if is_padded_code(column(head, name))]


def _check_kinds(config: Config, features: Searched, kinds: dict[str, Kind], source: Source) -> None:
    def holds(name: str) -> str:
        what = {"str": "text", "bool": "true and false"}.get(kinds[name], "dates")
        examples = ""
        if name not in config.load.derive:
            head = source.head([name])
            cells = column(head.frame, name).drop_nulls().unique(maintain_order=True).head(3)
            examples = f", such as {listed(cells)} from {head.origin.unit} {head.line(0):,} on"
        return f"{source.name}, column {quoted(name)} holds {what}{examples}"

    target = config.target.column
    if kinds[target] in ("str", "bool"):
        problem = f"{holds(target)}. Predicting it is a classification problem, and lrpipe fits regressions."
        raise DataError(problem, "Choose a numeric target. If words in it mean missing, list them in load.null_values.")
    for name in (target, config.fit.weights or target):
        if kinds[name] not in ("float", "int"):
            raise DataError(f"{holds(name)}, and its role needs numbers.", "Derive a number from it in load.derive.")
    if config.split.method == "time" and kinds[name := config.split.column or ""] in ("str", "bool"):
        raise DataError(f"{holds(name)}, and a time split needs dates or numbers.", "For dates, set load.date_format.")
    for name, options in features:
        categorical = options.is_categorical(kinds[name])
        if not categorical and kinds[name] == "str":
            raise DataError(f"{holds(name)}, so it cannot be numeric.", f"Remove features.{name}.type.")
        for option in set(options.changed()) & {*(NUMERIC_OPTIONS if categorical else CATEGORICAL_OPTIONS)}:
            this, other = ("categorical", "numeric") if categorical else ("numeric", "categorical")
            problem = f"features.{name}.{option}: applies to {other} features, and this one is {this}."
            raise ConfigError(problem, f"Remove it, or set features.{name}.type: {other}.")
