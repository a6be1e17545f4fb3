"""What the rest of a run needs to know about an estimator, so that nothing else tests for its name."""

from dataclasses import dataclass, field

from lrpipe.numeric.loss import Loss, Squared


@dataclass(frozen=True, kw_only=True)
class Traits:
    title: str  # as in "least squares for price"
    loss: Loss = field(default_factory=Squared)  # what a search and a promotion judge it by
    needs_rows: bool = False  # whether the summary is not enough, so that the training rows are kept for more passes
    allows_descent: bool = False
    allows_mini_batches: bool = False
    allows_groups: bool = False
    allows_learned_penalties: bool = False  # those of `smooth` and `shrink`
    allows_absorbing: bool = False
    allows_signs: bool = False
    std_errors: tuple[str, ...] = ()  # the names of the covariances that it takes
    statistic: str | None = None  # what its tests' statistic is called, if it has tests
    has_classical_intervals: bool = False
    resists_outliers: bool = False
