"""The scripts that a user would write instead, written to be fast: `python peers.py PEER DATA`.

Each validates the same columns with pandera, holds out 20% or the last days, logs to MLflow and prints its held-out R²,
unless `main` says otherwise. Each imports only what it uses.
"""

import json
import sys


def polars_sides(path, last_days=None):
    import pandera.polars as pandera
    import polars as pl

    frame = pl.read_csv(path) if path.endswith("csv") else pl.read_parquet(path)
    numbers = [name for name in frame.columns if name.startswith("x")]
    schema(pandera, numbers).validate(frame, lazy=True)
    if last_days:
        held = frame.select(pl.col("date") > pl.col("date").max() - pl.duration(days=last_days)).to_series()
    else:
        held = frame.select(pl.int_range(pl.len()).hash(0) % 5 == 0).to_series()
    return frame.filter(~held), frame.filter(held), numbers


def schema(pandera, numbers):
    columns = {name: pandera.Column(float, pandera.Check.in_range(-1e4, 1e4)) for name in numbers}
    return pandera.DataFrameSchema({**columns, "y": pandera.Column(float, pandera.Check.gt(0))})


def scikit_learn(path):
    import pandas as pd
    import pandera.pandas as pandera
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import train_test_split
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    frame = pd.read_csv(path)
    schema(pandera, [name for name in frame if name.startswith("x")]).validate(frame, lazy=True)
    train, test = train_test_split(frame, test_size=0.2, random_state=0)
    categories = OneHotEncoder(drop="first", sparse_output=False), [name for name in frame if name.startswith("c")]
    model = make_pipeline(make_column_transformer(categories, remainder="passthrough"), LinearRegression(tol=0))
    model.fit(train.drop(columns="y"), train["y"])
    return test["y"].to_numpy(), model.predict(test.drop(columns="y")), model


def polars_ds(path, last_days=None):
    import polars as pl
    import polars_ds as pds

    train, test, numbers = polars_sides(path, last_days)
    fit = pds.lin_reg(*numbers, target="y", add_bias=True, singular_x_tol=0).alias("b")
    if "store" in train:
        slopes = train.group_by("store").agg(fit)
        slopes = slopes.select("store", *(pl.col("b").list.get(at).alias(f"b{at}") for at in range(len(numbers) + 1)))
        test, terms = test.join(slopes, on="store"), [pl.col(f"b{at}") for at in range(len(numbers) + 1)]
    else:
        terms = train.select(fit).item().to_list()
    predicted = pl.sum_horizontal(pl.col(name) * term for name, term in zip(numbers, terms, strict=False)) + terms[-1]
    return test["y"].to_numpy(), test.select(predicted).to_series().to_numpy(), None


def polars_ds_nightly(path):
    return polars_ds(path, last_days=7)


def glum(path):
    import polars as pl
    from glum import GeneralizedLinearRegressor

    train, test, _ = polars_sides(path)
    types = {name: pl.Enum(train[name].unique().sort()) for name in train.columns if name.startswith("c")}
    train, test = train.cast(types), test.cast(types)
    model = GeneralizedLinearRegressor(family="normal", alpha=0, drop_first=True)
    model.fit(train.drop("y").to_pandas(), train["y"].to_numpy())
    return test["y"].to_numpy(), model.predict(test.drop("y").to_pandas()), None


def scaled(path, estimator):
    from sklearn.preprocessing import StandardScaler

    train, test, numbers = polars_sides(path)
    order = "c" if type(estimator).__name__ == "SGDRegressor" else "fortran"
    scaler = StandardScaler(copy=False)
    estimator.fit(
        scaler.fit_transform(train.select(numbers).to_numpy(order=order, writable=True)), train["y"].to_numpy()
    )
    return test["y"].to_numpy(), estimator.predict(scaler.transform(test.select(numbers).to_numpy(writable=True))), None


def lasso_cv(path):
    from sklearn.linear_model import LassoCV

    return scaled(path, LassoCV(alphas=30, eps=1e-4, cv=5, precompute=True))


def sgd(path):
    from sklearn.linear_model import SGDRegressor

    return scaled(path, SGDRegressor(penalty=None, random_state=0))


def boosting(path):
    from sklearn.ensemble import HistGradientBoostingRegressor

    train, test, numbers = polars_sides(path)
    model = HistGradientBoostingRegressor().fit(train[numbers].to_numpy(), train["y"].to_numpy())
    return test["y"].to_numpy(), model.predict(test[numbers].to_numpy()), None


def copy(path):
    """Not a peer: the floor for `predict`, which is Polars copying a file with three columns added."""
    import polars as pl

    added = {
        "prediction": pl.col("y") * 1.1,
        "lower": pl.col("y") * 0.9 - pl.col("x0") / 7,
        "upper": pl.col("y") + pl.col("x1") / 7,
    }
    pl.scan_parquet(path).with_columns(**added).sink_parquet("copy.parquet")


def factorise(path, terms):
    """Not a peer: the floor for a wide model, which is the read, one Cholesky factorisation and one inverse."""
    import numpy as np
    import polars as pl
    from scipy.linalg import lapack

    pl.read_parquet(path)
    lapack.dpotri(lapack.dpotrf(np.eye(int(terms)) + 0.1)[0])


def read(folder):
    """Not a peer: prints the seconds that Polars takes to read a folder of CSV files."""
    import time

    import polars as pl

    start = time.perf_counter()
    pl.read_csv(f"{folder}/*.csv")
    print(time.perf_counter() - start)


def pandas_sides(path):
    import pandas as pd

    frame = pd.read_parquet(path).drop(columns="side")
    held = frame.index % 5 == 4
    return frame[~held], frame[held]


def pyfixest(path):
    from pyfixest import feols

    train, _ = pandas_sides(path)
    model = feols("y ~ x0 + x1 + x2 + x3 + x4 | worker + firm", train, {"CRV1": "worker"}, copy_data=False)
    print(json.dumps({"x0": model.coef()["x0"], "std_error": model.se()["x0"]}))


def quantile(path):
    from statsmodels.regression.quantile_regression import QuantReg

    train, _ = pandas_sides(path)
    errors = QuantReg(train["y"].to_numpy(), train.assign(y=1.0).to_numpy()).fit(0.9).resid
    print(json.dumps({"train_pinball": float((errors * (0.9 - (errors < 0))).mean())}))


def long_frame(path):
    import pandas as pd

    frame = pd.read_parquet(path).rename(columns={"id": "unique_id", "date": "ds"})
    return frame.assign(ds=pd.to_datetime(frame["ds"]))


def ets(path, horizon, season):
    from statsforecast import StatsForecast
    from statsforecast.models import AutoETS

    model = StatsForecast([AutoETS(season_length=int(season))], freq=f"{12 // int(season)}MS", n_jobs=2)
    print(json.dumps(model.forecast(df=long_frame(path), h=int(horizon), level=[95])["AutoETS"].tolist()))


def mlforecast(path):
    from mlforecast import MLForecast
    from mlforecast.utils import PredictionIntervals
    from sklearn.linear_model import LinearRegression

    model = MLForecast([LinearRegression()], freq="D", lags=range(1, 30), num_threads=2)
    model.fit(long_frame(path), prediction_intervals=PredictionIntervals(n_windows=2, h=14))
    model.predict(14, level=[95]).to_csv("mlforecast.csv")


def main(peer, path, *settings):
    if peer in (
        "copy",
        "factorise",
        "read",
        "pyfixest",
        "quantile",
        "ets",
        "mlforecast",
    ):  # these neither validate nor log
        return globals()[peer](path, *settings)
    import mlflow

    actual, predicted, model = globals()[peer](path)
    mse = float(((actual - predicted) ** 2).mean())
    metrics = {"test_mse": mse, "test_r2": 1 - mse / float(actual.var())}
    with mlflow.start_run():
        mlflow.log_params({"peer": peer, "path": path})
        mlflow.log_metrics(metrics)
        if model is not None:
            mlflow.sklearn.log_model(
                model, name="model", serialization_format="cloudpickle", pip_requirements=["scikit-learn"]
            )
    return print(json.dumps(metrics))


if __name__ == "__main__":
    main(*sys.argv[1:])
