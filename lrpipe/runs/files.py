"""The files of a run folder. docs/outputs.md says what each holds."""

RECORD = "run.json"
CONFIG = "config.yaml"
METRICS = "metrics.json"
MODEL = "model.json"
VALIDATION = "validation.json"
REPORT = "report.html"
COEFFICIENTS = "coefficients.csv"
FEATURE_TESTS = "feature_tests.csv"
GROUPS = "groups.csv"
SLICES = "slices.csv"
DRIFT = "drift.csv"
CANDIDATES = "candidates.csv"
HISTORY = "history.csv"
PREDICTIONS = "predictions.parquet"
REJECTED = "rejected.parquet"
PLOTS = "plots"

_PLOTS = ("fit", "predicted", "residuals", "qq", "coefficients", "influence", "cost", "search", "groups", "time")


def plot(name: str) -> str:
    return f"{PLOTS}/{name}.svg"


UPLOADED = (
    *(RECORD, CONFIG, METRICS, MODEL, VALIDATION, REPORT),
    *(COEFFICIENTS, FEATURE_TESTS, GROUPS, SLICES, DRIFT, CANDIDATES, HISTORY),
    *map(plot, _PLOTS),
)
PRIVATE = (PREDICTIONS, REJECTED)  # users' rows, which never go to MLflow
OURS = frozenset({*UPLOADED, *PRIVATE, PLOTS})  # a folder that holds anything else is never replaced
CARRIED = (".gitignore", ".DS_Store")  # what DVC and Finder leave; kept when a run replaces another
