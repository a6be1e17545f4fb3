"""`make bench`: lrpipe with its defaults against the fastest peer. Names given as arguments choose the parts."""

import json
import shutil
import sys
from pathlib import Path

from accuracy import against_boosting, coverage_by_fifth
from cluster import cost_of_a_partition
from curves import against_curve_fitters
from features import every_feature
from forecasts import against_ets, against_mlforecast, few_series
from nightly import next_night, with_more_history
from panels import against_fixest, against_statsmodels
from shapes import against_factorising, against_reading, memory_of_shapes, one_row
from timing import LRPIPE, PEERS, ROUNDS, in_turn, ratio, spelt, timed
from workloads import TALL, WORK, WORKLOADS


def run(config: Path) -> list[object]:
    return [*LRPIPE, "run", config, "--out", "out"]


def against_peer(name: str) -> None:
    workload = WORKLOADS[name]
    ours, theirs = in_turn([run(workload.config(name)), [*PEERS, workload.peer, workload.shape.path()]], ROUNDS)
    r2 = [json.loads(text)["test_r2"] for text in ((WORK / "out/metrics.json").read_text(), theirs[0].output)]
    # The two hold out different rows, so their scores agree only to within sampling error.
    assert abs(r2[0] - r2[1]) < 0.002 + 2 / workload.shape.rows**0.5, r2
    cells = [
        workload.title,
        workload.peer,
        spelt(theirs),
        spelt(ours),
        f"{ratio(theirs, ours):.1f}×",
        f"{workload.target}×",
    ]
    print(f"| {' | '.join(cells)} | {r2[1]:.3f}, {r2[0]:.3f} |", flush=True)


def against_plain_fit() -> None:
    for name, changes in (("lasso", {}), ("groups", {"features": [f"x{at}" for at in range(5)]})):
        workload = WORKLOADS[name]
        ours, plain = in_turn([run(workload.config(name)), run(workload.config("plain", fit={}, **changes))], ROUNDS)
        print(
            f"| {workload.title} | plain fit: {spelt(plain)} | {spelt(ours)} | {ratio(ours, plain):.2f}× the time |",
            flush=True,
        )


def against_copy() -> None:
    timed(run(WORKLOADS["parquet"].config("parquet")))
    scoring = [*LRPIPE, "predict", "out", TALL.path(), "--out", "scored.parquet"]
    ours, copies = in_turn([scoring, [*PEERS, "copy", TALL.path()]], ROUNDS)
    print(
        f"| `predict`, 10M × 20 | copy: {spelt(copies)} | {spelt(ours)} | {ratio(ours, copies):.2f}× the time |",
        flush=True,
    )


def at_ten_times() -> None:
    for name, workload in WORKLOADS.items():
        (once,) = in_turn([run(workload.config(name))], 1)
        tenfold = [timed(run(workload.config("tenfold", scale=10)))]
        print(f"| {workload.title} | {spelt(once)} | {spelt(tenfold)} | {ratio(tenfold, once):.1f}× |", flush=True)


def main(parts: list[str]) -> None:
    shutil.rmtree(WORK / "mlruns", ignore_errors=True)
    (WORK / "mlflow.db").unlink(missing_ok=True)
    others = {
        "plain": against_plain_fit,
        "predict": against_copy,
        "nightly": next_night,
        "history": with_more_history,
        "accuracy": against_boosting,
        "coverage": coverage_by_fifth,
        "curves": against_curve_fitters,
        "panels": against_fixest,
        "quantile": against_statsmodels,
        "competitions": against_ets,
        "few": few_series,
        "series": against_mlforecast,
        "shapes": memory_of_shapes,
        "terms": against_factorising,
        "files": against_reading,
        "row": one_row,
        "scale": at_ten_times,
        "features": every_feature,
        "cluster": cost_of_a_partition,
    }
    for part in parts or [*WORKLOADS, *others]:
        others[part]() if part in others else against_peer(part)


if __name__ == "__main__":
    main(sys.argv[1:])
