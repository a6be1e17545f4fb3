"""The config's sections. docs/config.md and the JSON Schema are generated from these types."""

import codecs
import os
import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    StrictBool,
    Tag,
    ValidationError,
    WrapValidator,
)

from lrpipe import limits
from lrpipe.config.base import Name, Names, Scalar, Section, Text, as_list, refuse
from lrpipe.config.periods import Day, Length, today
from lrpipe.config.rules import Rule

ALIAS = r"^[A-Za-z0-9_-]{1,200}$"


def _one_of(forms: str) -> WrapValidator:
    """Return one plain message for a setting that has several forms."""

    def check(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise refuse(f"must be {forms}") from None

    return WrapValidator(check)


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise refuse("is not a known encoding; common ones are utf-8, cp1252 and utf-16") from None
    return codecs.lookup(name).name


def _step(length: str) -> str:
    if not re.fullmatch(r"[1-9]\d{0,5} ?(min|h|d|w|mo|q|y)?", length):
        raise refuse("must be a length such as 15min, 1h, 1d, 1w, 1mo, 1q or 1y, or a whole number")
    return length


def _separator(value: Any) -> Any:
    return "\t" if value in ("tab", "\\t") else value


def _paths(value: Any) -> Any:
    return [os.fspath(path) if isinstance(path, os.PathLike) else path for path in as_list(value)]


def target_mapping(value: Any) -> Any:
    return {"column": value} if isinstance(value, str | int) else value


def promote_mapping(value: Any) -> Any:
    return {"alias": value} if isinstance(value, str | int) else value


def feature_mapping(value: Any) -> Any:
    """Return the features as a mapping. A list may mix names with one-line mappings: `[age, {area: {degree: 2}}]`."""
    if not isinstance(value, list | tuple | str):
        return value
    items = [item if isinstance(item, dict) else {str(item): {}} for item in as_list(value)]
    return {name: options for item in items for name, options in item.items()}


class Dialect(Section):
    """How text and workbooks are read. A model carries these, so that it reads new files the same way."""

    separator: Annotated[str, Field(pattern=r"^[\t !#-~]$"), BeforeValidator(_separator)] | None = None
    """One character, or `tab`. Default: comma, semicolon, tab or pipe, as the header shows."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Default: a point, unless the numbers could be read either way."""
    thousands: Literal[",", ".", " ", "'"] | None = None
    """The mark between groups of digits."""
    currency: Annotated[Text, Field(min_length=1)] | None = None
    """A sign or unit to take off numbers, such as `$`, `EUR` or `%`."""
    accounting: bool = False
    """Whether `(12.00)` and `12.00-` are −12, and a lone dash is 0."""
    encoding: Annotated[str, AfterValidator(_encoding)] = "utf-8"
    """The text's encoding, such as `cp1252` or `utf-16`."""
    skip_lines: int = Field(default=0, ge=0, lt=2**31)
    """Lines to pass over before looking for the header."""
    units_row: Annotated[StrictBool | Annotated[int, Field(ge=0, le=20)], _one_of("true, or up to 20 rows")] = False
    """Rows of units or labels under the header, to be passed over: `true` for one, or their number."""
    skip_footer: int = Field(default=0, ge=0, le=1000)
    """Lines under the table to pass over, counted up from the last one that is not blank."""
    null_values: Annotated[
        tuple[Text, ...], BeforeValidator(as_list, json_schema_input_type=Scalar | list[Scalar])
    ] = ()
    """More values that mean missing, in any column."""
    date_format: str | None = None
    """The form of dates that are not ISO, such as `%d/%m/%Y`."""
    first_year: int | None = Field(default=None, ge=1000, le=9900)
    """A year of two digits is in the hundred years from this one. Default: from 1970, and none after next year."""
    sheet: Text | None = None
    """A workbook's sheet, by name. Default: the one that holds the config's columns."""

    @property
    def decimal_mark(self) -> str:
        return self.decimal or ("," if self.thousands == "." else ".")


class Window(Section):
    column: Name
    """The date or time that puts a row in the window, or out of it."""
    last: Length | None = None
    """The window's length, such as `90d`, `2w`, `6mo` or `1y`. It ends with `as_of`. Default: everything up to then."""


class Load(Dialect):
    path: Annotated[tuple[str, ...], BeforeValidator(_paths, json_schema_input_type=str | list[str])] = ()
    """A file, folder, glob, Delta table or object-store URL, or a list of them. Relative to the config."""
    database: str | None = None
    """Instead of `path`: a `postgresql://` or `sqlite:///` URL."""
    query: str | None = None
    """The SELECT to run on `database`."""
    as_of: Day = Field(default_factory=today)
    """The run's date, and `current_date` in formulas. Default: today in UTC."""
    window: Window | None = None
    cache: bool = True
    """Whether the scans of files that have not changed are reused."""
    derive: dict[Name, Text] = {}
    """New columns, in row-wise Polars SQL. Each may use the ones before it."""
    where: Text | None = None
    """A Polars SQL condition. Other rows are filtered out. The model does not carry it."""
    totals: Literal["refuse", "drop", "keep"] = "refuse"
    """What becomes of rows that are sums of other rows. `drop` filters them out, and `keep` says they are data."""

    def dialect(self) -> Dialect:
        return Dialect(**{name: getattr(self, name) for name in Dialect.model_fields})


class Validate(Section):
    columns: dict[Name, Rule] = {}
    """Rules for each column."""
    schema_file: str | None = Field(default=None, alias="schema")
    """Instead of `columns`: a pandera YAML schema. Its file, relative to the config, or its text."""
    unique: Names = ()
    """Columns whose combination may not repeat."""
    on_failure: Literal["error", "drop"] = "error"
    """Whether a row that fails stops the run or is left out."""
    max_dropped: float = Field(default=0.05, ge=0, le=1)
    """With `drop`: a larger share of the rows fails the run."""


class Split(Section):
    method: Literal["random", "group", "time", "column"] = "random"
    """How rows are held out."""
    test: float = Field(default=0.2, ge=0, lt=1)
    """The share to hold out. 0 fits every row."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Chooses the rows of a `random` or `group` split, and the folds."""
    column: Name | None = None
    """The key of a `group` split, the time of a `time` split, or the `train` and `test` labels."""
    after: Scalar | None = None
    """With `time`, instead of `test`: later rows are held out. A date includes its whole day."""
    last: Length | None = None
    """With `time`, instead of `test`: the data's latest days are held out, such as `7d`."""
    folds: int | None = Field(default=None, ge=2, le=limits.FOLDS)
    """Cross-validate the training rows, cut as the split is. Default: 5 in a search, otherwise none."""

    @property
    def holds_out(self) -> bool:
        return self.test > 0 or self.after is not None or self.last is not None

    @property
    def training_folds(self) -> int:
        """The number of parts that the training rows are cut into. In time, one more is only ever trained on."""
        if not self.folds:
            return 1
        return self.folds + 1 if self.method == "time" else self.folds


class Target(Section):
    column: Name
    """The column to predict. `target: NAME` is short for this."""
    transform: Literal["none", "log"] = "none"
    """With `log`, the fit is on the logarithm. Predictions and metrics stay in the column's units."""


Missing = Literal["error", "mean", "indicator"] | float


class Feature(Section):
    type: Literal["numeric", "categorical"] | None = None
    """Default: text and booleans are categorical; numbers and dates are numeric."""
    degree: int = Field(default=1, ge=1, le=limits.DEGREE)
    """Numeric: the highest power."""
    smooth: Annotated[StrictBool | Annotated[int, Field(ge=4, le=100)], _one_of("true, or 4 to 100 knots")] = False
    """Numeric: a curve whose smoothness is learned. A number gives its knots, of which `true` has 12."""
    period: float | None = Field(default=None, gt=0)
    """Numeric, with `smooth`: the length of a cycle, such as 24 for an hour of the day. The curve's ends join."""
    transform: Literal["none", "log"] = "none"
    """Numeric: with `log`, the terms are made of the logarithm."""
    clip: float | None = Field(default=None, gt=0, lt=0.5)
    """Numeric: values are held within the training rows' quantiles that are this share from each end."""
    missing: Annotated[Missing, _one_of("error, mean, indicator or a number")] = "error"
    """Numeric: refuse a missing value, fill it with the training mean or a number, or give it its own `indicator`."""
    sign: Literal["positive", "negative"] | None = None
    """Numeric: the coefficient is held at 0 rather than take the other sign."""
    absorb: bool = False
    """Makes it a category of fixed effects, which may have millions of levels and is not among the coefficients."""
    shrink: bool = False
    """Categorical: the levels' effects are pulled toward their average, by an amount that is learned."""
    reference: Name | None = None
    """Categorical: the level that the others are compared with. Default: the first in sorted order."""
    min_count: int = Field(default=1, ge=1, lt=2**53)
    """Categorical: levels with fewer training rows are pooled as `(other)`."""
    unseen: Literal["average", "error"] = "average"
    """Categorical: a level not seen in training gets the average effect, or cannot be scored."""
    case: Literal["fold", "keep"] | None = None
    """Categorical: whether levels that differ only in letter case are one. Default: refuse them."""

    @property
    def is_penalised(self) -> bool:
        return bool(self.smooth or self.shrink)

    @property
    def declared_type(self) -> Literal["numeric", "categorical"] | None:
        return self.type or ("categorical" if self.absorb else None)


NUMERIC_OPTIONS = ("degree", "smooth", "period", "transform", "clip", "missing", "sign")
CATEGORICAL_OPTIONS = ("absorb", "shrink", "reference", "min_count", "unseen", "case")


class Fit(Section):
    model: Literal["ols", "ridge", "lasso", "elastic_net", "huber", "quantile"] = "ols"
    """The cost to minimise."""
    quantile: float = Field(default=0.5, ge=0.001, le=0.999)
    """The share of rows that should fall below their prediction."""
    solver: Literal["exact", "gd"] = "exact"
    """Direct solution, or gradient descent."""
    intercept: bool = True
    """Whether the model has a constant term."""
    shrink: bool = False
    """Whether every slope and level is pulled toward 0 by a learned amount: one for each feature."""
    refit: bool = False
    """Whether the shipped model is fitted on the held-out rows too, once they have given the metrics."""
    weights: Name | None = None
    """A column of positive precision weights."""
    by: Names = ()
    """Fit one model for each combination of these columns."""
    alpha: float | None = Field(default=None, gt=0, le=1e100)
    """The penalty's strength. Default: the best of 30 values by cross-validation."""
    l1_ratio: float = Field(default=0.5, gt=0, lt=1)
    """The elastic net's share of lasso."""
    learning_rate: float | None = Field(default=None, gt=0)
    """The descent's step, on standardised features. Default: the largest safe one."""
    momentum: bool = True
    """Whether the descent uses Nesterov's momentum."""
    batch_size: int | None = Field(default=None, ge=1, lt=2**53)
    """Rows per step of mini-batch descent. Default: all of them."""
    max_iter: int = Field(default=100_000, ge=1, le=10_000_000)
    """The descent fails if it has not converged by this iteration."""
    tol: float = Field(default=1e-9, gt=0, le=1e-2)
    """The descent's distance from the optimum when it stops, in standard deviations of the target."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Shuffles the mini-batches."""

    @property
    def penalised(self) -> bool:
        return self.model in ("ridge", "lasso", "elastic_net")

    @property
    def finds_alpha(self) -> bool:
        return self.penalised and self.alpha is None


class Clustered(Section):
    cluster: Name | Annotated[tuple[Name, ...], Field(min_length=1, max_length=2)]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(as_list(self.cluster)))


class Hac(Section):
    hac: Name
    lags: int | None = Field(default=None, ge=0, le=100_000)


class Gate(Section):
    min: float | None = None
    """The lowest value that passes."""
    max: float | None = None
    """The highest value that passes."""


class Evaluate(Section):
    std_errors: Annotated[
        Literal["classical", "hc1", "hc3"] | Clustered | Hac,
        _one_of("classical, hc1, hc3, {cluster: COLUMN}, {cluster: [COLUMN, COLUMN]} or {hac: TIME, lags: NUMBER}"),
    ] = "classical"
    """`classical`, `hc1`, `hc3`, `{cluster: COLUMN}`, `{cluster: [COLUMN, COLUMN]}` or `{hac: TIME, lags: NUMBER}`."""
    level: float = Field(default=0.95, gt=0, lt=1)
    """The level of confidence and prediction intervals."""
    intervals: Literal["calibrated", "classical"] | None = None
    """Prediction intervals. Default: classical for least squares on under 1,000 rows, and otherwise calibrated."""
    slices: Names = ()
    """Columns for each of whose values the held-out metrics are given."""
    gates: dict[str, Gate] = {}
    """Bounds on metrics. One that fails or is undefined gives exit code 5."""

    @property
    def clusters(self) -> tuple[str, ...]:
        return self.std_errors.columns if isinstance(self.std_errors, Clustered) else ()

    @property
    def time(self) -> str | None:
        """The column that orders the rows for HAC errors."""
        return self.std_errors.hac if isinstance(self.std_errors, Hac) else None


class Forecast(Section):
    time: Name
    """The column of dates, times or whole numbers."""
    series: Names = ()
    """The columns that tell the series apart, if there are several."""
    horizon: int = Field(ge=1, le=limits.HORIZON)
    """How many steps to forecast."""
    every: Annotated[Text, AfterValidator(_step)] | None = None
    """A step's length, such as `15min`, `1h`, `1d`, `1w`, `1mo`, `1q`, `1y` or a number. Default: as the times show."""
    season: int | None = Field(default=None, ge=1, le=100_000)
    """The steps in a season. Default: a day of hours, a week of days, or a year of weeks, months or quarters."""
    lags: int = Field(default=3, ge=1, le=100)
    """How many of the latest values have a coefficient each. Earlier ones share them, in runs."""
    backtests: int | None = Field(default=None, ge=1, le=100)
    """The past origins to forecast from. Default: from 3 for many series to 24 for one."""
    holidays: Name | None = None
    """A country or region whose holidays are features, such as `US` or `DE-BY`."""
    gaps: Literal["missing", "zero"] = "missing"
    """What a time with no value means, once a series has started."""


class Promote(Section):
    alias: Annotated[Name, Field(pattern=ALIAS)]
    """The alias that moves to a new model that does no worse than its holder. `promote: ALIAS` is short for this."""
    tolerance: float = Field(default=0.0, ge=0, le=10)
    """The share by which the new model's MSE, or a quantile's pinball loss, may be above the holder's."""
    max_age: Length | None = None
    """A holder that is older than this, such as `14d`, is replaced by any model that passes its gates."""


class Track(Section):
    uri: str | None = None
    """The MLflow store or server. `MLFLOW_TRACKING_URI` wins, except over `--set`. Default: `./mlflow.db`."""
    register_as: Annotated[Name, Field(pattern=r"^[^/:@]{1,200}$")] | None = Field(default=None, alias="register")
    """Register the model under this name when the gates pass."""
    promote: Annotated[Promote, BeforeValidator(promote_mapping, json_schema_input_type=Promote | str)] | None = None
    tags: dict[Name, Annotated[Text, Field(max_length=5000)]] = {}
    """Tags for the MLflow run and the model's version."""


Features = dict[Name, Feature]
_Grid = dict[str, Annotated[list[Any], Field(min_length=1)]]
_SEARCH = Discriminator(lambda value: "grid" if isinstance(value, dict) else "word")


class Config(Section):
    extends: str | None = None
    """Another config, which this one changes key by key. A list replaces a list."""
    name: Annotated[Name, Field(max_length=200)] = "lrpipe"
    """Names the run folder and the MLflow experiment. Default: the config file's stem."""
    load: Load = Field(default_factory=Load)  # whose date is the run's, and not that of the import
    validation: Validate = Field(default=Validate(), alias="validate")
    split: Split = Split()
    target: Annotated[Target, BeforeValidator(target_mapping, json_schema_input_type=Target | str)]
    features: (
        Annotated[
            Features, BeforeValidator(feature_mapping, json_schema_input_type=dict[str, Feature | None] | list[Any])
        ]
        | None
    ) = None
    """A list of names, or a mapping of names to options. A forecast has none unless they are listed."""
    other_columns: Literal["ignore", "features"] | None = None
    """What becomes of the columns that have no role. Default: they are features, unless some are listed."""
    interactions: tuple[Annotated[tuple[Name, Name], _one_of("a pair of columns: [a, b]")], ...] = ()
    """Pairs of columns whose product is a term. Both also become features."""
    fit: Fit = Fit()
    forecast: Forecast | None = None
    evaluate: Evaluate = Evaluate()
    search: Annotated[Annotated[_Grid, Tag("grid")] | Annotated[Literal["auto"], Tag("word")], _SEARCH] = {}
    """`auto`, or dotted keys that each have a list of values to try, of which the best by cross-validation wins."""
    track: Track = Track()

    @property
    def grid(self) -> _Grid:
        """The searched keys and their values."""
        return {} if self.search == "auto" else self.search

    @property
    def takes_other_columns(self) -> bool:
        return self.other_columns == "features" or (self.features is None and self.other_columns is None)

    def all_features(self) -> Features:
        """Return the listed features, then columns that only an interaction names."""
        listed = self.features or {}
        return listed | {name: Feature() for pair in self.interactions for name in pair if name not in listed}

    def keys(self) -> list[str]:
        """Return the columns whose values say which rows belong together."""
        group = self.split.column if self.split.method in ("group", "column") else None
        series = self.forecast.series if self.forecast else ()
        return [name for name in (*series, *self.fit.by, *self.evaluate.clusters, group) if name]

    def times(self) -> list[str]:
        """Return the columns that put the rows in order of time."""
        window, split = self.load.window, self.split.column if self.split.method == "time" else None
        names = (split, window and window.column, self.evaluate.time, self.forecast and self.forecast.time)
        return [name for name in names if name]

    def roles(self) -> list[str]:
        """Return the columns that the run needs for something other than being a feature."""
        names = (self.target.column, self.fit.weights, self.split.column, *self.times(), *self.keys())
        return list(dict.fromkeys(name for name in names if name))
