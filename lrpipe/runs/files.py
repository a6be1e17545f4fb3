"""The files of a run folder. docs/outputs.md says what each holds."""

RECORD = "run.json"
CONFIG = "config.yaml"
CHOSEN = "chosen.yaml"
METRICS = "metrics.json"
MODEL = "model.json"
VALIDATION = "validation.json"
REPORT = "report.html"
COEFFICIENTS = "coefficients.csv"
FEATURE_TESTS = "feature_tests.csv"
COVARIANCE = "covariance.csv"
IMPORTANCE = "importance.csv"
EFFECTS = "effects.csv"
COVERAGE = "coverage.csv"
GROUPS = "groups.csv"
SLICES = "slices.csv"
DRIFT = "drift.csv"
CANDIDATES = "candidates.csv"
HISTORY = "history.csv"
FORECAST = "forecast.csv"
STEPS = "steps.csv"
SERIES = "series.csv"
PREDICTIONS = "predictions.parquet"
REJECTED = "rejected.parquet"
PLOTS = "plots"

_PLOTS = ("fit", "predicted", "over_time", "residuals", "qq", "influence", "groups", "time")
_DETAILS = ("coefficients", "cost", "search")
EFFECT_PLOTS = tuple(f"effect_{rank}" for rank in range(1, 9))  # of the most important features
LARGEST_PLOTS, WORST_PLOTS = (tuple(f"{kind}_{rank}" for rank in range(1, 4)) for kind in ("largest", "worst"))


def plot(name: str) -> str:
    return f"{PLOTS}/{name}.svg"


UPLOADED = (
    *(RECORD, CONFIG, CHOSEN, METRICS, MODEL, VALIDATION, REPORT),
    *(
        COEFFICIENTS,
        COVARIANCE,
        FEATURE_TESTS,
        IMPORTANCE,
        EFFECTS,
        COVERAGE,
        GROUPS,
        SLICES,
        DRIFT,
        CANDIDATES,
        HISTORY,
    ),
    *(FORECAST, STEPS, SERIES),
    *map(plot, (*_PLOTS, *_DETAILS, "importance", *EFFECT_PLOTS, "forecast", "steps", *LARGEST_PLOTS, *WORST_PLOTS)),
)
PRIVATE = (PREDICTIONS, REJECTED)  # users' rows, which never go to MLflow
OURS = frozenset({*UPLOADED, *PRIVATE, PLOTS})  # a folder that holds anything else is never replaced
CARRIED = (".gitignore", ".DS_Store")  # what DVC and Finder leave; kept when a run replaces another
