"""The commands. Each is a thin call that imports what it needs when it runs.

Each takes `as_json`, and then gives `reply.hold` a document in place of showing a screen. Errors are reported for it.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lrpipe.cli.listing import ByJob
from lrpipe.cli.reply import reply
from lrpipe.startup import hide
from lrpipe.version import VERSION

if TYPE_CHECKING:
    from lrpipe.config.settings import Config

app = typer.Typer(
    cls=ByJob,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ConfigPath = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML config.")]
DataPath = Annotated[str, typer.Argument(metavar="DATA", help="A file, folder, glob, Delta table or object-store URL.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting. Repeatable.")
]
Unsettings = Annotated[list[str] | None, typer.Option("--unset", metavar="KEY", help="Remove one setting. Repeatable.")]
AsOf = Annotated[str | None, typer.Option(metavar="DATE", help="The run's date. Short for --set load.as_of=DATE.")]
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A run folder, a model.json or an MLflow URI.")]
Rows = Annotated[str, typer.Argument(metavar="DATA", help="A data path, or a config whose load section chooses rows.")]
OutFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The folder to write. Default: a new one in runs/.")
]
Level = Annotated[float | None, typer.Option(help="The level of the intervals. Default: the model's own.")]
NoTrack = Annotated[bool, typer.Option("--no-track", help="Do not log to MLflow.")]
MaxUnscored = Annotated[float, typer.Option(min=0, max=1, help="The share of rows that may go unscored.")]
AllowEmpty = Annotated[bool, typer.Option("--allow-empty", help="Succeed even if there are no rows.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask scheduler's cluster.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object, with any error in it, for scripts.")]


def _overrides(settings: list[str] | None, unset: list[str] | None = None, as_of: str | None = None) -> dict[str, Any]:
    from lrpipe.config.document import parse_setting
    from lrpipe.config.dotted import changes

    date = {} if as_of is None else {"load.as_of": as_of}
    return changes(dict(map(parse_setting, settings or [])) | date, unset or ())


def _hide_unused(config: "Config") -> None:
    """Keep pandera from importing slow libraries that it can do without. Only a schema file needs pandas."""
    if not config.validation.schema_file:
        hide("pandas", "hypothesis")


def _version(asked: bool) -> None:
    if asked:
        print(f"lrpipe {VERSION}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    """Linear regression from a YAML config: load, validate, split, fit, evaluate, and log to MLflow."""
    if context.invoked_subcommand is None:
        print(context.get_help(), file=sys.stderr)
        context.fail("no command was given.")


@app.command()
def run(
    config: ConfigPath,
    settings: Settings = None,
    unset: Unsettings = None,
    as_of: AsOf = None,
    out: OutFolder = None,
    no_track: NoTrack = False,
    as_json: AsJson = False,
    cluster: Cluster = None,
) -> None:
    """Fit a model, save its run folder and log it.

    Example: lrpipe run configs/housing.yaml --set fit.solver=gd
    """
    from lrpipe.cli import documents, screens
    from lrpipe.cli.terminal import ProgressBar
    from lrpipe.errors import LrpipeError
    from lrpipe.jobs.bad_config import new_job
    from lrpipe.jobs.run import run_job

    job = new_job(config, _overrides(settings, unset, as_of), out, track=not no_track)
    if not cluster:
        _hide_unused(job.config)

    def show(result: Any, screen: Callable[[Any], None]) -> None:
        if as_json:
            reply.hold(documents.run(result))
        else:
            screen(result)

    with ProgressBar() as bar:

        def saved(result: Any) -> None:
            bar.close()
            show(result, screens.result)

        try:
            show(run_job(job, cluster=cluster, progress=bar, on_saved=saved), screens.tracking)
        except LrpipeError as error:
            if error.result:
                show(error.result, screens.tracking)
            raise


@app.command()
def check(
    config: ConfigPath, settings: Settings = None, unset: Unsettings = None, as_of: AsOf = None, as_json: AsJson = False
) -> None:
    """Check the config and every row of its data, without fitting or writing anything.

    Example: lrpipe check configs/housing.yaml
    """
    from lrpipe.jobs.configure import runnable_config

    settled = runnable_config(config, _overrides(settings, unset, as_of))
    _hide_unused(settled)
    from lrpipe.cli import documents, screens
    from lrpipe.cli.terminal import ProgressBar
    from lrpipe.jobs import check as checking

    with ProgressBar() as bar:
        checked = checking.check(settled, bar)
    if as_json:
        reply.hold(documents.checked(checked))
    else:
        screens.checked(checked)


@app.command()
def init(
    data: DataPath,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Print a commented config drafted from the data.

    Example: lrpipe init sales.csv --target price > sales.yaml
    """
    from lrpipe.cli.terminal import ProgressBar
    from lrpipe.inputs.source import Workplace
    from lrpipe.jobs.init import draft

    with tempfile.TemporaryDirectory() as scratch, ProgressBar() as bar:
        text = draft(data, target, _overrides(settings), Workplace(Path(scratch), progress=bar))
    if as_json:
        reply.hold({"yaml": text})
    else:
        print(text)


@app.command()
def predict(
    model: ModelName,
    data: Rows,
    out: Annotated[
        Path,
        typer.Option(metavar="PATH", help="The .csv, .tsv or .parquet file to write, or the folder of partitions."),
    ],
    level: Level = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add a base, and each feature's effect on each row.")
    ] = False,
    max_unscored: MaxUnscored = 0.05,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Write this input column, and not all. Repeatable.")
    ] = None,
    partition_by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Write COLUMN=value folders of Parquet, and replace only those."),
    ] = None,
    allow_empty: AllowEmpty = False,
    settings: Settings = None,
    unset: Unsettings = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
    cluster: Cluster = None,
) -> None:
    """Score rows with a saved model.

    Example: lrpipe predict models:/housing@champion new.csv --out scored.csv
    """
    from lrpipe.cli import documents, screens
    from lrpipe.cli.terminal import ProgressBar
    from lrpipe.jobs import predict as predicting

    with ProgressBar() as bar:
        scored = predicting.predict(
            model,
            data,
            out,
            level=level,
            max_unscored=max_unscored,
            explain=explain,
            keep=keep or (),
            partition_by=partition_by,
            allow_empty=allow_empty,
            overrides=_overrides(settings, unset, as_of),
            cluster=cluster,
            progress=bar,
        )
    if as_json:
        reply.hold(documents.scored(scored, out))
    else:
        screens.scored(scored, out)


@app.command()
def forecast(
    model: ModelName,
    data: Rows,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .csv, .tsv or .parquet file to write.")],
    level: Level = None,
    settings: Settings = None,
    unset: Unsettings = None,
    as_of: AsOf = None,
    as_json: AsJson = False,
) -> None:
    """Forecast the next periods from a saved model and a newer history.

    Example: lrpipe forecast models:/sales@champion sales.csv --out next.csv
    """
    from lrpipe.cli import documents, screens
    from lrpipe.cli.terminal import ProgressBar
    from lrpipe.jobs import forecast as forecasting

    with ProgressBar() as bar:
        found = forecasting.forecast(
            model, data, out, level=level, overrides=_overrides(settings, unset, as_of), progress=bar
        )
    if as_json:
        reply.hold(documents.forecasted(found, out))
    else:
        screens.forecasted(found, out)


@app.command()
def evaluate(
    model: ModelName,
    data: Rows,
    settings: Settings = None,
    unset: Unsettings = None,
    as_of: AsOf = None,
    out: OutFolder = None,
    max_unscored: MaxUnscored = 0.05,
    allow_empty: AllowEmpty = False,
    no_track: NoTrack = False,
    as_json: AsJson = False,
    cluster: Cluster = None,
) -> None:
    """Judge a saved model on rows whose actuals have arrived.

    Example: lrpipe evaluate models:/housing@champion sold.csv --set evaluate.slices=[zone]
    """
    from lrpipe.cli import documents, screens
    from lrpipe.cli.terminal import ProgressBar, say
    from lrpipe.errors import LrpipeError, NoRows
    from lrpipe.jobs import evaluate as evaluating

    def show(result: Any) -> None:
        if as_json:
            reply.hold(documents.assessed(result))
        else:
            screens.assessed(result)

    try:
        with ProgressBar() as bar:
            result = evaluating.evaluate(
                model,
                data,
                overrides=_overrides(settings, unset, as_of),
                out=out,
                track=not no_track,
                max_unscored=max_unscored,
                cluster=cluster,
                progress=bar,
            )
    except NoRows as error:
        if not allow_empty:
            raise error.with_way_out() from error
        if as_json:
            reply.hold({"folder": None, "metrics": {"rows_test": 0}})
        else:
            say(f"Nothing was judged: {str(error).splitlines()[0]}")
    except LrpipeError as error:
        if error.result:
            show(error.result)
        raise
    else:
        show(result)


@app.command()
def promote(
    model: Annotated[str, typer.Argument(metavar="VERSION", help="A registered version, as models:/NAME/NUMBER.")],
    alias: Annotated[str, typer.Option("--alias", metavar="ALIAS", help="The alias to move.")],
    pin: Annotated[bool, typer.Option("--pin", help="Keep runs from moving it, until it is promoted again.")] = False,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Move an alias by hand, such as to roll back.

    Example: lrpipe promote models:/housing/3 --alias champion --pin
    """
    from lrpipe.cli import screens
    from lrpipe.jobs import promote as promoting

    moved = promoting.promote(model, alias, pin=pin, overrides=_overrides(settings))
    if as_json:
        reply.hold(vars(moved))
    else:
        screens.moved(moved)


@app.command()
def compare(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Run folders, run ids, models:/ URIs or an experiment's name.")
    ],
    last: Annotated[int, typer.Option(min=2, max=1000, help="How many of an experiment's latest runs to take.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Show what differs between runs.

    Example: lrpipe compare housing
    """
    from lrpipe.cli import screens
    from lrpipe.jobs import compare as comparing

    found = comparing.compare(runs, last)
    if as_json:
        reply.hold(found)
    else:
        screens.comparison(found)


@app.command()
def sync(
    folders: Annotated[list[Path], typer.Argument(metavar="RUN_DIR...", help="Run folders.")], as_json: AsJson = False
) -> None:
    """Log the run folders that MLflow does not have yet.

    Example: lrpipe sync runs/housing/*
    """
    from lrpipe.cli.terminal import say
    from lrpipe.jobs import sync as syncing

    runs = []
    for folder in folders:
        logged = syncing.sync(folder)
        if as_json:  # after each folder, so that a failure still lists those before it
            runs.append({"folder": folder, "already_logged": logged["was_logged"], "mlflow": logged["ids"]})
            reply.hold({"runs": runs})
        else:
            say(f"{folder}: {'already logged' if logged['was_logged'] else 'logged'} as run {logged['ids']['run_id']}")


@app.command()
def ui(
    config: Annotated[
        Path | None, typer.Argument(metavar="[CONFIG]", help="A config whose track.uri names the store.")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Start MLflow's UI, and print a link to the runs table.

    Example: lrpipe ui --port 5001
    """
    from lrpipe.jobs.configure import store_address
    from lrpipe.tracking.ui import is_server, latest_runs_link, serve

    address = store_address(config or {}, _overrides(settings))
    link = latest_runs_link(address, port)

    def announce() -> None:
        if as_json:
            reply.hold({"url": link})
            reply.send()
            os.dup2(2, 1)  # which ends stdout, for a script that reads it all
        else:
            print(f"Runs: {link}", flush=True)

    if is_server(address):
        announce()
    else:
        serve(address, port, announce)
