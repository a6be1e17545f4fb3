"""Which settings apply, and which go together. What an estimator allows is in stages/fit/combinations.py."""

import re
from collections.abc import Callable, Iterator

from lrpipe.config.document import Key
from lrpipe.config.metrics import METRICS
from lrpipe.config.settings import ALIAS, Config, Feature
from lrpipe.wording import quoted, suggestion

Conflict = tuple[Key, str]  # a setting, and what is wrong with it


_DESCENT = ("fit.solver: gd", lambda c: c.fit.solver == "gd")
APPLIES: dict[Key, tuple[str, Callable[[Config], object]]] = {
    ("load", "query"): ("load.database", lambda c: c.load.database),
    ("validate", "max_dropped"): ("validate.on_failure: drop", lambda c: c.validation.on_failure == "drop"),
    ("split", "column"): ("split.method: group, time or column", lambda c: c.split.method != "random"),
    ("split", "after"): ("split.method: time", lambda c: c.split.method == "time"),
    ("split", "last"): (
        "split.method: time and no split.after",
        lambda c: c.split.method == "time" and c.split.after is None,
    ),
    ("split", "test"): (
        "a split by share, not by labels, split.after or split.last",
        lambda c: c.split.method != "column" and c.split.after is None and c.split.last is None,
    ),
    ("split", "seed"): ("a split.method other than time", lambda c: c.split.method != "time"),
    ("fit", "alpha"): ("fit.model: ridge, lasso or elastic_net", lambda c: c.fit.penalised),
    ("fit", "l1_ratio"): ("fit.model: elastic_net", lambda c: c.fit.model == "elastic_net"),
    ("fit", "quantile"): ("fit.model: quantile", lambda c: c.fit.model == "quantile"),
    ("fit", "learning_rate"): _DESCENT,
    ("fit", "momentum"): _DESCENT,
    ("fit", "batch_size"): _DESCENT,
    ("fit", "max_iter"): _DESCENT,
    ("fit", "tol"): _DESCENT,
    ("fit", "seed"): ("fit.batch_size", lambda c: c.fit.solver == "gd" and c.fit.batch_size),
    ("track", "promote"): ("track.register", lambda c: c.track.register_as),
}


def inapplicable(candidates: list[Config]) -> list[Key]:
    """Return the settings that have no effect on any of the candidates."""
    return [key for key, (_, applies) in APPLIES.items() if not any(map(applies, candidates))]


def conflicts(config: Config) -> Iterator[Conflict]:
    yield from _source_conflicts(config)
    if config.split.method == "group" and config.split.column in config.fit.by:
        yield ("fit", "by"), "holds split.column, so no held-out row would have a model. Split another way."
    if config.split.method != "random" and not config.split.column:
        yield ("split", "column"), f"is needed by split.method: {config.split.method}."
    for name in config.all_features():
        if name == config.target.column or name in config.fit.by:
            role = "the target" if name == config.target.column else "in fit.by"
            yield ("features", name), f"is {role}, so it cannot be a feature. Remove it."
    for name, options in config.all_features().items():
        for option, complaint in _feature_conflicts(options):
            yield ("features", name, option), complaint
        if any(name in pair for pair in config.interactions):
            for option in sorted({"absorb", "sign"} & {*options.changed()}):
                yield ("features", name, option), "cannot be given for a member of an interaction. Keep one."
    pairs = [frozenset(pair) for pair in config.interactions]
    if any(len(pair) == 1 for pair in pairs) or len(set(pairs)) < len(pairs):
        yield ("interactions",), "each pair must be two different columns, once. For a square, set degree: 2."
    for name, gate in config.evaluate.gates.items():
        if name not in METRICS:
            yield ("evaluate", "gates", name), f"is not a metric.{suggestion(name, METRICS)}"
        elif not gate.changed():
            yield ("evaluate", "gates", name), "needs min, max or both."
    yield from _track_conflicts(config)
    yield from _forecast_conflicts(config)


def _feature_conflicts(options: Feature) -> Iterator[tuple[str, str]]:
    if options.smooth and options.degree > 1:
        yield "degree", "cannot be given with smooth, which finds the shape itself. Keep one."
    if options.period and not options.smooth:
        yield "period", "applies only with smooth: true. Add that."
    if options.period and (options.clip or options.transform != "none"):
        yield "period", "cannot be given with clip or transform, which would break the cycle. Keep one."
    if options.transform == "log" and not isinstance(options.missing, str) and options.missing <= 0:
        yield "missing", "must be above 0 under transform: log. Raise it, or set missing: indicator."
    if options.shrink and options.reference:
        yield "reference", "cannot be given with shrink, which measures every level from the average. Keep one."
    if options.sign and (options.smooth or options.degree > 1):
        yield "sign", "needs one slope, so it cannot be given with smooth or degree. Keep one."
    for option in ("shrink", "reference", "min_count"):
        if options.absorb and option in options.changed():
            yield option, "cannot be given with absorb, which gives every level its own exact effect. Keep one."


def _forecast_conflicts(config: Config) -> Iterator[Conflict]:
    if (forecast := config.forecast) is None:
        return
    unused = [(section, name) for section in ("split", "fit") for name in getattr(config, section).changed()]
    unused += [("evaluate", name) for name in config.evaluate.changed() if name not in ("level", "gates")]
    unused += [("target", name) for name in config.target.changed() if name != "column"]
    for key in (*unused, *((name,) for name in ("search", "interactions", "other_columns") if getattr(config, name))):
        yield key, "does not apply to a forecast, which has its own fit and backtests. Remove it."
    roles = [config.target.column, forecast.time, *forecast.series]
    if len(set(roles)) < len(roles):
        yield ("forecast",), "must have different columns for the target, the time and the series."
    for name, options in config.all_features().items():
        if name in roles[1:]:
            complaint = "is the forecast's time or one of its series, so it cannot be a feature. Remove it."
            yield ("features", name), complaint
        allowed = ("type", "transform") if isinstance(options.missing, str) else ("type", "transform", "missing")
        for option in options.changed():
            if option not in allowed:
                complaint = "does not apply to a forecast. Use type, transform, or a number for missing."
                yield ("features", name, option), complaint
    if config.load.window and config.all_features():
        yield ("load", "window"), "would leave out the features' future rows. load.as_of ends the history by itself."


def alias_complaint(alias: str) -> str | None:
    """Return what is wrong with an alias, if MLflow would not take it."""
    if re.fullmatch(r"latest|v\d+", alias.lower()):
        return f"MLflow reserves the alias {quoted(alias)}. Choose another."
    return None if re.fullmatch(ALIAS, alias) else "may hold up to 200 letters, digits, _ and -. Choose another."


def _track_conflicts(config: Config) -> Iterator[Conflict]:
    if promote := config.track.promote:
        if complaint := alias_complaint(promote.alias):
            yield ("track", "promote"), complaint
        if not config.split.holds_out:
            yield ("track", "promote"), "compares models on held-out rows. Set split.test above 0."
    for name in config.track.tags:
        if name.startswith(("mlflow.", "lrpipe.")):
            yield ("track", "tags", name), f"is a name that {name.partition('.')[0]} keeps for itself. Choose another."
        elif not re.fullmatch(r"\w[\w. -]{0,199}", name):
            yield ("track", "tags", name), "may hold up to 200 letters, digits, spaces, dots and dashes. Rename it."


def _source_conflicts(config: Config) -> Iterator[Conflict]:
    load = config.load
    if load.path and load.database:
        yield ("load", "database"), "cannot be given with load.path. Keep one."
    if load.database and not load.query:
        yield ("load", "query"), "is needed by load.database."
    if load.thousands and load.thousands == load.decimal:
        yield ("load", "thousands"), "must differ from load.decimal."
    if config.validation.columns and config.validation.schema_file:
        yield ("validate", "schema"), "cannot be given with validate.columns. Keep one."
