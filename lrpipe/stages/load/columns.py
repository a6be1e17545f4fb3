"""Which columns a run uses, and of what kind each one is."""

from collections.abc import Mapping

import polars as pl

from lrpipe import limits
from lrpipe.config.rules import Kind
from lrpipe.config.search import candidates, features_of
from lrpipe.config.settings import CATEGORICAL_OPTIONS, NUMERIC_OPTIONS, Config, Feature, Load
from lrpipe.design.features import DenseFeature, feature_for
from lrpipe.errors import ConfigError, DataError
from lrpipe.inputs import formulas
from lrpipe.inputs.cells import DTYPES
from lrpipe.inputs.kinds import Guess, Label, Use, Value, native_kind
from lrpipe.inputs.rules import Rules
from lrpipe.inputs.source import Source
from lrpipe.inputs.spec import Derived, InputSpec, ancestry
from lrpipe.io.header import folded, is_row_label
from lrpipe.stream.columns import column, is_scalar, label
from lrpipe.wording import listed, quoted

NEEDS_DATES = "Set load.date_format, as in '%Y%m%d', or derive a date, as by make_date(year, month, day)."

Searched = list[tuple[str, Feature]]  # the features of every candidate


def choosing_columns(load: Load) -> list[str]:
    """Return the columns that decide whether a row is filtered out."""
    window = [load.window.column] if load.window else []
    return [*window, *(formulas.inputs_of(load.where, "load.where") if load.where else [])]


def named_columns(config: Config, rules: Rules) -> list[str]:
    """Return every column that the config mentions."""
    features = dict(features_of(candidates(config)))
    names = [
        *config.roles(),
        *features,
        *rules.columns,
        *rules.unique_names,
        *choosing_columns(config.load),
        *config.evaluate.slices,
        *config.load.derive,
    ]
    return list(dict.fromkeys(names))


def spare_columns(config: Config, rules: Rules, source: Source) -> list[str]:
    """Return the columns with no other role. A unique one names the row, and one made like the target leaks it."""
    if len(source.header) > limits.TERMS:
        problem = f"{source.name} has {len(source.header):,} columns; the limit is {limits.TERMS:,} terms."
        raise DataError(problem, "List the features to use.")
    derive, target = config.load.derive, config.target.column
    behind_target = {target, *(name for part in ancestry([target], derive) for name in part)}
    leaking = [name for name in derive if behind_target & set(ancestry([name], derive)[0])]
    unique = [name for name, rule in rules.columns.items() if rule.unique]
    taken = {folded(name) for name in (*config.roles(), *behind_target, *leaking, *unique, *rules.removed)}
    dtypes = source.dtypes()
    # The config's own spelling of a name wins, so that its rules and interactions apply to the feature.
    spelling = {folded(name): name for name in named_columns(config, rules) if name not in source.header}
    names = [spelling.get(folded(name), name) for name in source.header if is_scalar(dtypes[label(name)])]
    return [name for name in dict.fromkeys([*names, *derive]) if folded(name) not in taken and not is_row_label(name)]


def needed_in_every_file(config: Config, rules: Rules, features: Searched) -> list[str]:
    """Return the inputs of which the config does not say that they may be missing."""
    may_lack = {name for name, options in features if options.missing != "error"}
    may_lack |= {name for name, rule in rules.columns.items() if rule.nullable} | {*rules.defaults}
    may_lack |= {*config.evaluate.slices} - {*dict(features), *config.roles()}
    needed = [name for name in named_columns(config, rules) if name not in may_lack]
    return [name for name in ancestry(needed, config.load.derive)[0] if name not in may_lack]


def input_spec(
    config: Config, rules: Rules, source: Source, every_row: bool
) -> tuple[InputSpec, str | None, dict[str, Guess]]:
    """Return how to read and derive the columns, the compiled `where`, and the kinds that the cells gave."""
    features = features_of(candidates(config))
    inputs, derive = ancestry(named_columns(config, rules), config.load.derive)
    uses = _uses(config, rules, features, [*inputs, *derive])
    declared = {name: kind for name, rule in rules.columns.items() if (kind := rule.kind())}
    # A rule is for the column that comes out of load.derive, where that replaces one of the file's.
    open_inputs = {name: Value(is_compared=True) if name in derive else uses[name] for name in inputs}
    open_inputs = {name: use for name, use in open_inputs.items() if name in derive or name not in declared}
    guesses = {name: Guess.of(open_inputs[name], votes) for name, votes in source.votes(open_inputs, every_row).items()}
    kinds = {name: guesses[name].kind if name in guesses else declared[name] for name in inputs}
    as_numbers = {name for name, options in features if options.type == "numeric"}
    kinds |= {name: "float" for name in as_numbers if kinds.get(name) == "bool"}
    derived, where = compile_formulas(config.load, derive, kinds, uses, declared)
    compared = [
        name for name in sorted(inputs) if name in derive or uses[name].is_compared or isinstance(uses[name], Label)
    ]
    spec = InputSpec(
        dialect=source.dialect, inputs=kinds, derived=derived, compared=tuple(compared), defaults=dict(rules.defaults)
    )
    _check_kinds(config, features, spec.kinds, source)
    return spec, where, guesses


def _uses(config: Config, rules: Rules, features: Searched, names: list[str]) -> dict[str, Use]:
    """Return what the config does with each column, which decides how its cells are judged."""
    derive, feature_names = config.load.derive, dict(features).keys()
    numbers = {config.target.column, config.fit.weights, *(name for name, each in features if each.type == "numeric")}
    labels = {*config.keys(), *(name for name, each in features if each.declared_type == "categorical")}
    labels |= {*rules.unique_names} - feature_names
    in_formulas = {
        *choosing_columns(config.load),
        *(name for key, sql in derive.items() for name in formulas.inputs_of(sql, key)),
    }
    times = config.times()
    labels |= {*config.evaluate.slices} - {*feature_names, *in_formulas, *rules.columns}
    compared = in_formulas | rules.checked_names
    options = {name: {*each.changed()} for name, each in features if each.changed()}
    uses: dict[str, Use] = {}
    for name in names:
        changed = options.get(name, set())
        if name in labels and name not in numbers and name not in times:
            uses[name] = Label(is_compared=name in compared)
            continue
        has_a_role = name in numbers or name in in_formulas or name in rules.columns or name in config.roles()
        uses[name] = Value(
            is_compared=name in compared or name in rules.unique_names,
            is_number=name in numbers,
            may_be_code=name in feature_names and not has_a_role and not changed & {*NUMERIC_OPTIONS},
            may_be_date=name in times or not changed & {*CATEGORICAL_OPTIONS},
        )
    return uses


def compile_formulas(
    load: Load, derive: list[str], inputs: Mapping[str, Kind], uses: Mapping[str, Use], declared: Mapping[str, Kind]
) -> tuple[dict[str, Derived], str | None]:
    """Return the derived columns in order, and `where`, each compiled for the types of the columns before it."""
    kinds, derived = dict(inputs), {}

    def schema() -> pl.Schema:
        return pl.Schema({label(name): DTYPES[kind] for name, kind in kinds.items()})

    for name in derive:
        sql, key, use = load.derive[name], f"load.derive.{name}", uses[name]
        compiled, dtype = formulas.compiled(sql, key, schema())
        is_from_whole = any(kinds[each] in ("int", "long") for each in formulas.inputs_of(sql, key))
        kind = native_kind(dtype, is_exact=isinstance(use, Label) or (use.is_compared and is_from_whole))
        if kind == "bool" and isinstance(use, Value) and use.is_number:
            kind = "float"
        derived[name] = Derived(sql=sql, compiled=compiled, kind=declared.get(name, kind))
        kinds[name] = derived[name].kind
    if not load.where:
        return derived, None
    where, dtype = formulas.compiled(load.where, "load.where", schema())
    if dtype != pl.Boolean:
        raise ConfigError("load.where: this is not a condition.", "Write a comparison, such as area <= 4000.")
    return derived, where


def _check_kinds(config: Config, features: Searched, kinds: dict[str, Kind], source: Source) -> None:
    def holds(name: str) -> str:
        what = {"str": "text", "bool": "true and false", "date": "dates", "datetime": "dates"}.get(
            kinds[name], "numbers"
        )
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
        if kinds[name] not in ("float", "int", "long"):
            raise DataError(f"{holds(name)}, and its role needs numbers.", "Derive a number from it in load.derive.")
    if config.split.method == "time" and kinds[name := config.split.column or ""] in ("str", "bool"):
        raise DataError(f"{holds(name)}, and a time split needs dates or numbers.", "For dates, set load.date_format.")
    for time, what in ((config.evaluate.time, "HAC errors"), (config.forecast and config.forecast.time, "forecasts")):
        if time and kinds[time] in ("str", "bool"):
            raise DataError(f"{holds(time)}, and {what} need dates or numbers.", "For dates, set load.date_format.")
    window = config.load.window
    for key, dated in (
        ("load.window", window and window.column),
        ("split.last", config.split.last and config.split.column),
    ):
        if dated and kinds[dated] not in ("date", "datetime"):
            raise DataError(f"{holds(dated)}, and {key} needs dates.", NEEDS_DATES)
    for name, options in features:
        feature = feature_for(name, options, kinds[name])
        this, other = ("numeric", "categorical") if isinstance(feature, DenseFeature) else ("categorical", "numeric")
        if this == "numeric" and kinds[name] == "str":
            raise DataError(f"{holds(name)}, so it cannot be numeric.", f"Remove features.{name}.type.")
        if options.transform == "log" and kinds[name].startswith("date"):
            raise ConfigError(
                f"features.{name}.transform: a date has no logarithm.", "Derive an age, and take its log."
            )
        if unused := [option for option in options.changed() if option not in ("type", *feature.options)]:
            problem = f"features.{name}.{unused[0]}: applies to {other} features, and this one is {this}."
            raise ConfigError(problem, f"Remove it, or set features.{name}.type: {other}.")
