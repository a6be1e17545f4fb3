"""From checked rows to a history, with the grid, the season and the features that they turn out to have."""

from functools import partial

from lrpipe import limits
from lrpipe.config.settings import Feature
from lrpipe.design.features import Categorical, CodedFeature, feature_for
from lrpipe.design.many_levels import LevelCounts
from lrpipe.errors import ConfigError, DataError
from lrpipe.series.history import History, Survey, check_future, history_of
from lrpipe.series.known import Holidays, Known
from lrpipe.series.plan import SeriesPlan
from lrpipe.series.spacing import grid_of
from lrpipe.stages.load import Loaded
from lrpipe.stages.scan import Scan
from lrpipe.stream.stream import Stream
from lrpipe.wording import counted, quoted

_FEWEST_STEPS = 4


def load_history(loaded: Loaded, scanned: Scan, as_read: Stream) -> History:
    """Return the scanned rows as a history, or refuse them. `as_read` has their lines, to name any duplicates."""
    config, name, rows = loaded.config, loaded.source.name, scanned.train
    settings, as_of = config.forecast, config.load.as_of
    assert settings
    if not scanned.row_counts.train:
        raise DataError(f"{name} leaves no rows to forecast from.", "Check load.as_of, load.window and load.where.")
    survey = Survey.of(rows, config.target.column, settings.time, settings.series, as_of)
    is_dated = loaded.spec.kinds[settings.time].startswith("date")
    grid = grid_of(survey.times, is_dated, settings.every, f"{name}, column {quoted(settings.time)}")
    holidays = None
    if settings.holidays:
        if not is_dated:
            raise ConfigError(
                f"forecast.holidays needs dates, and {quoted(settings.time)} holds numbers.", "Derive a date."
            )
        holidays = Holidays(region=settings.holidays).with_names(grid, grid.steps(survey.times))
    plan = SeriesPlan(
        target=config.target.column,
        time=settings.time,
        series=settings.series,
        horizon=settings.horizon,
        grid=grid,
        is_spacing_given=settings.every is not None,
        season=settings.season or grid.season,
        lags=settings.lags,
        gaps=settings.gaps,
        known=tuple(_known(loaded, rows, *each) for each in config.all_features().items()),
        holidays=holidays,
    )
    history = history_of(plan, survey, rows, as_read, as_of, name)
    if (length := history.usual_steps) < _FEWEST_STEPS:
        problem = f"{name}: most series have at most {counted(length, 'step')} of {grid.name}, too few for a backtest."
        raise DataError(problem, f"Give at least {_FEWEST_STEPS}, and check forecast.series and load.as_of.")
    check_future(history, name)
    return history


def _known(loaded: Loaded, rows: Stream, name: str, options: Feature) -> Known:
    if not isinstance(feature_for(name, options, loaded.spec.kinds[name]), CodedFeature):
        fill = None if isinstance(options.missing, str) else options.missing
        return Known(name=name, transform=options.transform, fill=fill)
    counts = rows.total(partial(LevelCounts.in_batch, name), "Counting levels")
    levels = counts.levels(Categorical(name=name)).labels.drop_nulls()
    if len(levels) > limits.KNOWN_LEVELS:
        raise DataError(
            f"column {quoted(name)} has {len(levels):,} levels; the limit in a forecast is {limits.KNOWN_LEVELS}.",
            "If it tells the series apart, move it to forecast.series. If not, derive a coarser column.",
        )
    return Known(name=name, levels=tuple(levels))
