"""Whether the point in a cell such as 1.234 marks decimals or thousands, judged from every row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from lrpipe.errors import DataError
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import column
from lrpipe.wording import quoted

_GROUPED = r"^\s*[-+]?[1-9]\d{0,2}(\.\d{3})+\s*$"


def shows_decimal_point(cells: pl.Series) -> bool:
    """Return whether some cell's point cannot be a thousands mark."""
    return bool((cells.str.contains(r"^\s*[-+]?\d*\.\d+") & ~cells.str.contains(_GROUPED)).any())


@dataclass(frozen=True)
class PointDoubt:
    comma_separated: bool
    is_settled: bool  # whether some number in any column has a decimal point
    grouped: Mapping[str, str]  # for each column that has one, the problem with its first cell such as 1.234
    with_hundreds: frozenset[str]  # the columns that have a value such as 987
    with_thousands: frozenset[str]  # the columns that have a value such as 1234, with no mark

    def __add__(self, later: "PointDoubt") -> "PointDoubt":
        return PointDoubt(
            self.comma_separated,
            self.is_settled or later.is_settled,
            {**later.grouped, **self.grouped},
            self.with_hundreds | later.with_hundreds,
            self.with_thousands | later.with_thousands,
        )

    def settle(self) -> None:
        if self.is_settled:
            return
        for name, problem in self.grouped.items():
            # Where commas separate fields, points are decimal marks, unless 1.234 stands beside 987.
            if name not in self.with_thousands and (name in self.with_hundreds or not self.comma_separated):
                raise DataError(problem, 'Set load.decimal: "." or load.thousands: ".", whichever it is.')


def with_point_doubt(names: Sequence[str], comma_separated: bool, batch: Batch) -> Batch:
    """Return the batch with what these columns of numbers show about their points."""
    is_settled, grouped, hundreds, thousands = False, {}, set(), set()
    for name in names:
        cells = column(batch.frame, name)
        if cells.dtype not in (pl.String, pl.Float64):
            continue
        if cells.dtype == pl.String and cells.str.contains(".", literal=True).any():
            is_settled = is_settled or shows_decimal_point(cells)
            for at in cells.str.contains(_GROUPED).arg_true().head(1):
                grouped[name] = (
                    f"{batch.place(at, name)}: the point in {quoted(cells[at])} could mark decimals or thousands."
                )
            cells = cells.filter(~cells.str.contains(_GROUPED))
        sizes = (cells.str.strip_chars() if cells.dtype == pl.String else cells).cast(pl.Float64, strict=False).abs()
        if sizes.is_between(100, 999).any():
            hundreds.add(name)
        if (sizes >= 1000).any():
            thousands.add(name)
    doubt = PointDoubt(comma_separated, is_settled, grouped, frozenset(hundreds), frozenset(thousands))
    return replace(batch, doubt=doubt)
