"""Sizes past which lrpipe refuses a job. docs/limits.md states each one."""

CONFIG_BYTES = 1_000_000
CONFIG_VALUES = 100_000  # counted with YAML aliases expanded
CONFIG_DEPTH = 20
DEGREE = 20
FOLDS = 100
CANDIDATES = 500
LEVELS = 4_000  # of a category that has a column for each
ABSORBED_LEVELS = 20_000_000
ABSORBED_CELLS = 300_000_000  # levels × terms
TERMS = 5_000
HORIZON = 1_000
HISTORY_CELLS = 250_000_000  # series × steps × (1 + features)
KNOWN_LEVELS = 50  # of a forecast's feature
SLICES = 10_000  # values of one column
PARTITIONS = 5_000  # that one predict writes
GROUP_CELLS = 30_000_000  # groups × terms²
FOLD_CELLS = 30_000_000  # folds × terms²
CLUSTER_CELLS = 2_000_000_000  # clusters × terms, which wait on disk
LINE_BYTES = 8_000_000
WORKBOOK_BYTES = 500_000_000  # unpacked
WORKBOOK_CELLS = 30_000_000
