#!/bin/sh
# Retrain, gate and promote, then score the new rows with the champion. Needs nothing from the environment.
set -u
here=$(cd "$(dirname "$0")" && pwd)
lrpipe=${LRPIPE:-$here/../../.venv/bin/lrpipe}
new_rows=${NEW_ROWS:-$here/../../data/housing.csv}

# The MLflow store, the run folders and the scores all go here.
mkdir -p "$here/work" && cd "$here/work" || exit 1

# The champion scores even after a failed retrain. The exit code is that of the first step to fail.
"$lrpipe" run "$here/config.yaml"
retrained=$?
"$lrpipe" predict models:/house-prices@champion "$new_rows" --out scored.parquet
scored=$?
[ "$retrained" -ne 0 ] && exit "$retrained"
exit "$scored"
