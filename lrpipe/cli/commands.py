"""The commands. Each is a thin call that imports what it needs when it runs."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lrpipe.startup import hide
from lrpipe.version import VERSION

if TYPE_CHECKING:
    from lrpipe.config.settings import Config

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ConfigPath = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML config.")]
DataPath = Annotated[str, typer.Argument(metavar="DATA", help="A file, folder, glob, Delta table or object-store URL.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting. Repeatable.")
]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask scheduler's cluster.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def _overrides(settings: list[str] | None) -> dict[str, Any]:
    from lrpipe.config.document import parse_setting

    return dict(map(parse_setting, settings or []))


def _hide_unused(config: "Config") -> None:
    """pandera imports these if it can. Only a schema file needs pandas."""
    if not config.validation.schema_file:
        hide("pandas", "hypothesis")


def _version(asked: bool) -> None:
    if asked:
        print(f"lrpipe {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    """Linear regression from a YAML config: load, validate, split, fit, evaluate, and log to MLflow."""


@app.command()
def run(
    config: ConfigPath,
    settings: Settings = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run's folder. Default: a new one under runs/.")
    ] = None,
    no_track: Annotated[bool, typer.Option("--no-track", help="Do not log to MLflow.")] = False,
    as_json: AsJson = False,
    cluster: Cluster = None,
) -> None:
    """Fit a model, save its run folder and log it.

    Example: lrpipe run configs/housing.yaml --set fit.solver=gd
    """
    from lrpipe.cli import screens
    from lrpipe.cli.terminal import ProgressBar
    from lrpipe.errors import LrpipeError
    from lrpipe.jobs.job import Job
    from lrpipe.jobs.run import run_job

    job = Job.new(config, _overrides(settings), out, track=not no_track)
    if not cluster:
        _hide_unused(job.config)
    ending = screens.run_json if as_json else screens.tracking
    with ProgressBar() as bar:

        def saved(result: Any) -> None:
            bar.close()
            if not as_json:
                screens.result(result)

        try:
            ending(run_job(job, cluster=cluster, progress=bar, on_saved=saved))
        except LrpipeError as error:
            if error.result:
                ending(error.result)
            raise


@app.command()
def check(config: ConfigPath, settings: Settings = None) -> None:
    """Check the config and every row of its data, without fitting or writing anything.

    Example: lrpipe check configs/housing.yaml
    """
    from lrpipe.jobs.configure import runnable_config

    settled = runnable_config(config, _overrides(settings))
    _hide_unused(settled)
    from lrpipe.cli import screens
    from lrpipe.cli.terminal import ProgressBar
    from lrpipe.jobs import check as checking

    with ProgressBar() as bar:
        checked = checking.check(settled, bar)
    screens.checked(checked)


@app.command()
def init(
    data: DataPath,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    settings: Settings = None,
) -> None:
    """Print a commented config drafted from the data.

    Example: lrpipe init sales.csv --target price > sales.yaml
    """
    from lrpipe.cli.terminal import ProgressBar
    from lrpipe.inputs.source import Workplace
    from lrpipe.jobs.init import draft

    with tempfile.TemporaryDirectory() as scratch, ProgressBar() as bar:
        text = draft(data, target, _overrides(settings), Workplace(Path(scratch), progress=bar))
    print(text)


@app.command()
def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A run folder, a model.json or an MLflow URI.")],
    data: DataPath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .csv, .tsv or .parquet file to write.")],
    level: Annotated[float, typer.Option(help="The level of the prediction intervals.")] = 0.95,
    max_unscored: Annotated[float, typer.Option(min=0, max=1, help="The share of rows that may go unscored.")] = 0.05,
    settings: Settings = None,
    cluster: Cluster = None,
) -> None:
    """Score rows with a saved model.

    Example: lrpipe predict models:/housing@champion new.csv --out scored.csv
    """
    from lrpipe.cli import screens
    from lrpipe.cli.terminal import ProgressBar
    from lrpipe.jobs.predict import load_model, predict_file

    loaded = load_model(model)
    with ProgressBar() as bar:
        scored = predict_file(loaded, data, out, level, max_unscored, _overrides(settings), cluster, bar)
    screens.scored(loaded, scored, out)


@app.command()
def compare(
    runs: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Run folders, MLflow run ids or an experiment's name.")
    ],
    last: Annotated[int, typer.Option(min=2, max=1000, help="How many of an experiment's latest runs to take.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Show what differs between runs.

    Example: lrpipe compare housing
    """
    from lrpipe.cli import screens
    from lrpipe.jobs import compare as comparing

    (screens.as_json if as_json else screens.comparison)(comparing.compare(runs, last))


@app.command()
def sync(folders: Annotated[list[Path], typer.Argument(metavar="RUN_DIR...", help="Run folders.")]) -> None:
    """Log the run folders that MLflow does not have yet.

    Example: lrpipe sync runs/housing/*
    """
    from lrpipe.cli.terminal import say
    from lrpipe.jobs import sync as syncing

    for folder in folders:
        reply = syncing.sync(folder)
        say(f"{folder}: {'already logged' if reply['was_logged'] else 'logged'} as run {reply['ids']['run_id']}")


@app.command()
def ui(
    config: Annotated[
        Path | None, typer.Argument(metavar="[CONFIG]", help="A config whose track.uri names the store.")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
) -> None:
    """Start MLflow's UI, and print a link to the runs table.

    Example: lrpipe ui --port 5001
    """
    from lrpipe.config.reading import read_config
    from lrpipe.tracking import address
    from lrpipe.tracking.ui import become_server, is_server, latest_runs_link

    uri = address.resolve(read_config(config).track.uri if config else None)
    print(f"Runs: {latest_runs_link(uri, port)}", flush=True)
    if not is_server(uri):
        become_server(uri, port)
