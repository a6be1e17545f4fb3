"""Registered versions and their aliases, changed by one job at a time."""

import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities.model_registry import RegisteredModel
from mlflow.exceptions import MlflowException

from lrpipe.config.periods import today
from lrpipe.errors import DataError
from lrpipe.runs import files
from lrpipe.runs.record import Holder, Promotion, Record, read_record
from lrpipe.tracking.descriptions import headed
from lrpipe.wording import quoted

AS_OF_TAG = "lrpipe.as_of"
_PIN = "lrpipe.pinned."  # and then the alias
_CLAIM = "lrpipe.claim."  # and then what tells the process apart
_OWN_CLAIM = _CLAIM + os.urandom(8).hex()
_ABANDONED_SECONDS = 60  # a claim that stands for this long was left by a job that died


@contextmanager
def _absent_is_none() -> Iterator[None]:
    """End the block quietly if MLflow says that a thing does not exist. An outage is not taken for that."""
    try:
        yield
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise


@contextmanager
def alone_with(client: MlflowClient, name: str, working: Callable[[], None]) -> Iterator[RegisteredModel]:
    """Yield a registered model as it now is, while no other job changes it.

    MLflow cannot move an alias only if it has not moved. So each job writes a claim, and then reads all the claims.
    Of two that do so at once, at least one sees the other's, and withdraws its own to try again.
    """
    first_seen: dict[tuple[str, str], float] = {}
    while True:
        client.set_registered_model_tag(name, _OWN_CLAIM, os.urandom(4).hex())
        try:
            model = client.get_registered_model(name)
            others = [claim for claim in model.tags.items() if claim[0].startswith(_CLAIM) and claim[0] != _OWN_CLAIM]
            if not others:
                yield model
                return
        finally:
            client.delete_registered_model_tag(name, _OWN_CLAIM)
        for claim in others:
            if time.monotonic() - first_seen.setdefault(claim, time.monotonic()) > _ABANDONED_SECONDS:
                client.delete_registered_model_tag(name, claim[0])
        working()
        time.sleep(random.uniform(0.05, 0.3 * len(others)))


def _version_with(model: RegisteredModel, alias: str) -> str | None:
    return str(model.aliases[alias]) if alias in model.aliases else None


def _is_pinned(model: RegisteredModel, alias: str) -> bool:
    return alias in model.aliases and _PIN + alias in model.tags


def holder(client: MlflowClient, name: str, alias: str) -> Holder | None:
    """Return what is known of the version that holds an alias, if one does."""
    model = None
    with _absent_is_none():
        model = client.get_registered_model(name)
    if model is None or (number := _version_with(model, alias)) is None:
        return None
    version = client.get_model_version(name, number)
    return {
        "version": number,
        "pinned": _is_pinned(model, alias),
        "as_of": version.tags.get(AS_OF_TAG),
        "registered": str(datetime.fromtimestamp(version.creation_timestamp / 1000, UTC).date()),
        "record": _record_of(client, version.run_id) if version.run_id else None,
    }


def _record_of(client: MlflowClient, run_id: str) -> Record | None:
    with _absent_is_none(), tempfile.TemporaryDirectory() as copy:
        if files.RECORD in [each.path for each in client.list_artifacts(run_id)]:
            client.download_artifacts(run_id, files.RECORD, copy)
            return read_record(Path(copy))
    return None


def move_if_unchanged(client: MlflowClient, model: RegisteredModel, version: str, won: Promotion) -> bool:
    """Move an alias to the winner, and return True, unless it has been pinned or is no longer with the loser."""
    held_by = _version_with(model, won["alias"])
    if held_by == version:
        return True
    if held_by != won["holder"] or _is_pinned(model, won["alias"]):
        return False
    _move(client, model, won["alias"], version, pin=False)
    return True


def move_by_hand(
    client: MlflowClient, name: str, version: str, alias: str, pin: bool, working: Callable[[], None]
) -> str | None:
    """Move an alias, whatever the rules say, and return the version that held it."""
    exists = False
    with _absent_is_none():
        exists = bool(client.get_model_version(name, version))
    if not exists:
        raise DataError(f"the registry has no version {version} of {quoted(name)}.", "Check the name and the number.")
    with alone_with(client, name, working) as model:
        _move(client, model, alias, version, pin)
    tell(client, name, version, f"{'Pinned as' if pin else 'Promoted to'} {alias} by hand on {today()}.")
    return _version_with(model, alias)


def _move(client: MlflowClient, model: RegisteredModel, alias: str, version: str, pin: bool) -> None:
    if pin:  # first, so that the alias is never on the version without its pin
        client.set_registered_model_tag(model.name, _PIN + alias, version)
    client.set_registered_model_alias(model.name, alias, version)
    if not pin and _PIN + alias in model.tags:
        client.delete_registered_model_tag(model.name, _PIN + alias)
    if (before := _version_with(model, alias)) and before != version:
        tell(client, model.name, before, f"Gave up {alias} to version {version} on {today()}.")


def tell(client: MlflowClient, name: str, version: str, news: str) -> None:
    """Put some news first in a version's description."""
    client.update_model_version(name, version, headed(client.get_model_version(name, version).description, news))


def ensure_registered(client: MlflowClient, name: str) -> None:
    with suppress(MlflowException):  # it exists already, or the next call says what is wrong
        client.create_registered_model(name)
