#!/bin/sh
# Retrain, gate, promote, score and evaluate for one date: `run.sh 2010-06-30`. The default is yesterday in UTC,
# the last day that is complete. Any date may be run again, in any order. Needs nothing from the environment.
set -u
here=$(cd "$(dirname "$0")" && pwd)
lrpipe=${LRPIPE:-$here/../../.venv/bin/lrpipe}
day=${1:-$(date -u -d yesterday +%F)}
champion=models:/house-prices@champion

# The MLflow store, the run folders, the cache and the scores all go here.
mkdir -p "$here/work" && cd "$here/work" || exit 1
export LRPIPE_CACHE_DIR="${LRPIPE_CACHE_DIR:-$PWD/cache}"

# The champion goes on working after a failed retrain. The exit code is that of the first step to fail.
status=0
step() {
    "$lrpipe" "$@" --as-of "$day"
    code=$?
    [ "$status" -ne 0 ] || status=$code
}

step run "$here/config.yaml"
step predict "$champion" "$here/latest.yaml" --out scored --partition-by sale_date --keep id --allow-empty
step evaluate "$champion" "$here/latest.yaml" --allow-empty
exit "$status"
