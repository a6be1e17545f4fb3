"""Load: open the data, and settle which columns are features and of what kind each column is."""

from lrpipe.stages.load.loaded import Loaded, load
from lrpipe.stages.load.total_rows import rows_of_totals_in, totals_to_drop

__all__ = ["Loaded", "load", "rows_of_totals_in", "totals_to_drop"]
