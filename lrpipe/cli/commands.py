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

from lrpipe.cli.reply import reply
from lrpipe.startup import hide
from lrpipe.version import VERSION

if TYPE_CHECKING:
    from lrpipe.config.settings import Config

app = typer.Typer(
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
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask scheduler's cluster.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object, with any error in it, for scripts.")]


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
    from lrpipe.cli import documents, screens
    from lrpipe.cli.terminal import ProgressBar
    from lrpipe.errors import LrpipeError
    from lrpipe.jobs.job import Job
    from lrpipe.jobs.run import run_job

    job = Job.new(config, _overrides(settings), out, track=not no_track)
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
def check(config: ConfigPath, settings: Settings = None, as_json: AsJson = False) -> None:
    """Check the config and every row of its data, without fitting or writing anything.

    Example: lrpipe check configs/housing.yaml
    """
    from lrpipe.jobs.configure import runnable_config

    settled = runnable_config(config, _overrides(settings))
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
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A run folder, a model.json or an MLflow URI.")],
    data: DataPath,
    out: Annotated[
        Path,
        typer.Option(metavar="PATH", help="The .csv, .tsv or .parquet file to write, or the folder of partitions."),
    ],
    level: Annotated[float, typer.Option(help="The level of the prediction intervals.")] = 0.95,
    max_unscored: Annotated[float, typer.Option(min=0, max=1, help="The share of rows that may go unscored.")] = 0.05,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Write this input column, and not all. Repeatable.")
    ] = None,
    partition_by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Write COLUMN=value folders of Parquet, and replace only those."),
    ] = None,
    allow_empty: Annotated[bool, typer.Option("--allow-empty", help="Succeed even if there are no rows.")] = False,
    settings: Settings = None,
    as_json: AsJson = False,
    cluster: Cluster = None,
) -> None:
    """Score rows with a saved model.

    Example: lrpipe predict models:/housing@champion new.csv --out scored.csv
    """
    from lrpipe.cli import documents, screens
    from lrpipe.cli.terminal import ProgressBar
    from lrpipe.jobs.load_model import load_with_provenance
    from lrpipe.jobs.predict import predict_file

    loaded, provenance = load_with_provenance(model)
    with ProgressBar() as bar:
        scored = predict_file(
            loaded,
            data,
            out,
            level=level,
            max_unscored=max_unscored,
            keep=keep or (),
            partition_by=partition_by,
            allow_empty=allow_empty,
            provenance=provenance,
            overrides=_overrides(settings),
            address=cluster,
            progress=bar,
        )
    if as_json:
        reply.hold(documents.scored(provenance, scored, out))
    else:
        screens.scored(loaded, provenance, scored, out)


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
    as_json: AsJson = False,
) -> None:
    """Start MLflow's UI, and print a link to the runs table.

    Example: lrpipe ui --port 5001
    """
    from lrpipe.config.reading import read_config
    from lrpipe.tracking import address
    from lrpipe.tracking.ui import become_server, is_server, latest_runs_link

    uri = address.resolve(read_config(config).track.uri if config else None)
    link = latest_runs_link(uri, port)
    if as_json:  # sent now, since the server takes over this process
        reply.hold({"url": link})
        reply.send()
        os.dup2(2, 1)  # whatever is printed from here on goes to stderr
    else:
        print(f"Runs: {link}")
    if not is_server(uri):
        become_server(uri, port)
