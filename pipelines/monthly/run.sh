#!/bin/sh
# Retrain, gate, promote and forecast as of one date: `run.sh 2007-12-31`. The default is yesterday in UTC.
set -u
here=$(cd "$(dirname "$0")" && pwd)
lrpipe=${LRPIPE:-$here/../../.venv/bin/lrpipe}
day=${1:-$(date -u -d yesterday +%F)}

# The MLflow store, the run folders and the forecasts all go here.
mkdir -p "$here/work" && cd "$here/work" || exit 1

# The champion forecasts from the latest history even after a failed retrain, whose exit code is then the job's.
"$lrpipe" run "$here/config.yaml" --as-of "$day"
status=$?
"$lrpipe" forecast models:/unemployment@champion "$here/config.yaml" --as-of "$day" --out "forecasts/$day.csv" || exit
exit "$status"
