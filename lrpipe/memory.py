"""How much of anything is held at once. Each size is a share of one budget, so they grow and shrink together.

The shares were found by benchmark. They do not add up to 1: few are in use at the same time, several threads may each
hold a batch, and the libraries themselves take a quarter. A cell is one float64.
"""

import ctypes

BUDGET_BYTES = 1_000_000_000  # what a run's peak should stay under, on two cores


def _bytes(share: float) -> int:
    return round(BUDGET_BYTES * share)


def _cells(share: float) -> int:
    return _bytes(share) // 8


def give_back() -> None:
    """Return the pages that glibc keeps for reuse, once the work that reused them is over."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


# Reading
TEXT_BLOCK_BYTES = _bytes(0.028)  # of CSV or JSON Lines, parsed in one call
BATCH_CELLS = _cells(0.0336)  # the rows that go through the stages together
SMALL_PARTITION_CELLS = _cells(0.08)  # every thread may hold a partition of this size; larger ones go one at a time
ROW_GROUP_PART_CELLS = _cells(0.176)  # a larger Parquet row group is decoded in parts
MOST_ROW_GROUP_PART_CELLS = _cells(0.512)  # a part may grow to this, so as not to share a page with the next
STRIPE_CELLS = _cells(0.016)  # the columns of a large part that one thread decodes together
HEAD_CELLS = _cells(0.0048)  # the first rows of a very wide table
FAULTS_AT_ONCE = _bytes(0.04) // 400  # failing cells, each of which becomes some text
FAULTY_BATCH_ROWS = FAULTS_AT_ONCE // 4  # what a batch with more of them is cut into

# Computing
SUMMARY_TILE_CELLS = _cells(0.0096)  # the matrix that is multiplied in the scan
PASS_TILE_CELLS = _cells(0.024)  # the same in later passes
SCAN_SUMMARY_CELLS = _cells(0.032)  # the summaries of several groups or designs that the scan adds up
PART_CELLS = _cells(0.0052)  # the cross-products of the groups that are solved together
KEYS_AT_ONCE = _cells(0.016)  # rows that are searched for repeats together
KEYED_CELLS = _cells(0.04)  # clusters' sums that wait to be merged
SERIES_CELLS = _cells(0.0012)  # the steps of the series that are smoothed together, which stay in cache
SPILL_BYTES = _bytes(0.008)  # what a spill file keeps in memory before it starts writing
