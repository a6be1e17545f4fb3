"""From rows as they were read to typed, derived and filtered ones. Training and scoring share this step."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from lrpipe.config.rules import Kind
from lrpipe.config.settings import Dialect
from lrpipe.errors import DataError
from lrpipe.inputs import formulas
from lrpipe.inputs.cells import convert, is_scalar
from lrpipe.inputs.kinds import doubtful_point, setting_for
from lrpipe.inputs.spec import InputSpec
from lrpipe.io.table import Bounds
from lrpipe.stream.batch import Batch, faults_in
from lrpipe.stream.columns import ROW, column, label
from lrpipe.wording import quoted


def refuse_doubtful_points(batch: Batch, names: Iterable[str], comma_separated: bool) -> None:
    for name in names:
        cells = column(batch.frame, name)
        if cells.dtype == pl.String and (at := doubtful_point(cells, comma_separated)) is not None:
            raise DataError(
                f"{batch.place(at, name)}: the point in {quoted(cells[at])} could mark decimals or thousands.",
                'Set load.decimal: "." or load.thousands: ".", whichever it is.',
            )


@dataclass(frozen=True)
class Prepare:
    spec: InputSpec
    where: str | None = None
    doubtful: tuple[str, ...] = ()  # whole numbers so far, in a file that may mark thousands with points

    def __call__(self, batch: Batch) -> Batch:
        refuse_doubtful_points(batch, self.doubtful, comma_separated=False)
        faults: list[pl.DataFrame] = []
        inputs, dialect = self.spec.inputs, self.spec.dialect
        frame = batch.frame[self._labels]
        bounds = self._still_true(batch.raw.bounds) if batch.raw and batch.raw.bounds else {}
        unsure = [(at, name, kind) for at, (name, kind) in enumerate(inputs.items(), 1) if name not in bounds]
        for at, name, kind in unsure:
            cells = frame.to_series(at)
            if kind != "float" or dialect.null_values or not isinstance(cells.dtype, pl.Float64):
                frame.replace_column(at, _typed(batch, name, self._as_meant(name, cells), kind, dialect, faults))
        frame = _finite(frame, [name for _, name, kind in unsure if kind == "float"], faults)
        for name, derived in self.spec.derived.items():
            cells = formulas.evaluate(frame, derived.sql, f"load.derive.{name}", batch.origin.name)
            frame = frame.with_columns(_typed(batch, name, cells, derived.kind, Dialect(), faults))
            frame = _finite(frame, [name] if derived.kind == "float" else [], faults)
        found = pl.concat([batch.faults, *faults]) if faults else batch.faults
        batch = replace(batch, unfiltered=frame, bounds=bounds)
        if self.where:
            keep = formulas.evaluate(frame, self.where, "load.where", batch.origin.name)
            if faults:  # a bad cell was made null, so the condition cannot judge its row, which stays to be reported
                unjudged = found.filter(pl.col("column").is_in(self.spec.behind(self.where)))
                keep |= frame[ROW].is_in(unjudged[ROW].implode())
                found = found.filter(pl.col(ROW).is_in(frame[ROW].filter(keep).implode()))
            frame = frame.filter(keep)
        return replace(batch, frame=frame, faults=found)

    @cached_property
    def _labels(self) -> list[str]:
        return [ROW, *map(label, self.spec.inputs)]

    def _still_true(self, bounds: Bounds) -> Bounds:
        """Those of the columns that this step passes on as they were read."""
        spec = self.spec
        floats = (name for name, kind in spec.inputs.items() if kind == "float" and name not in spec.derived)
        return {} if spec.dialect.null_values else {name: bounds[name] for name in floats if name in bounds}

    def _as_meant(self, name: str, cells: pl.Series) -> pl.Series:
        """A Float32's 0.2 widens to 0.20000000298, which is not <= 0.2. Going by way of text is slow, but exact."""
        is_compared = name in self.spec.compared or self.spec.dialect.null_values
        return cells.cast(pl.String).cast(pl.Float64) if is_compared and cells.dtype == pl.Float32 else cells


def _typed(
    batch: Batch, name: str, cells: pl.Series, kind: Kind, dialect: Dialect, faults: list[pl.DataFrame]
) -> pl.Series:
    if not is_scalar(cells.dtype):
        problem = f"{batch.origin.name}, column {quoted(name)}: its values are of type {cells.dtype}."
        raise DataError(problem, "Use columns of numbers, text, booleans or dates.")
    values, bad = convert(cells, kind, dialect)
    if bad is not None:
        faults.append(faults_in(batch.frame, bad, name, "dtype", cells))
        # A cell that a setting would read is not dropped: that would drop, say, all prices over 999.
        for offset in bad.arg_true().head(200) if cells.dtype == pl.String else ():
            if advice := setting_for(cells[offset], kind, dialect):
                noun = "an ISO date" if kind.startswith("date") else "a plain number"
                raise DataError(f"{batch.place(offset, name)}: {quoted(cells[offset])} is not {noun}.", advice)
    return values.alias(label(name))


def _finite(frame: pl.DataFrame, names: list[str], faults: list[pl.DataFrame]) -> pl.DataFrame:
    """NaN is a missing value, and infinity a fault. A finite sum clears a column of both."""
    for name in names:
        cells = column(frame, name)
        if not math.isfinite(cells.sum()):
            faults.append(faults_in(frame, cells.is_infinite(), name, "finite", cells))
            frame = frame.with_columns(cells.set(~cells.is_finite(), None))
    return frame
