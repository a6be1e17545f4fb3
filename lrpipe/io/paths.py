"""`load.path` as opened tables, with the columns that their `key=value` folders give them."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from lrpipe.errors import DataError, NoRows
from lrpipe.io.constants import with_constants
from lrpipe.io.formats import is_for_people, open_file, open_if_it_holds_rows
from lrpipe.io.header import folded, named
from lrpipe.io.listing import Listed, Listing
from lrpipe.io.pruning import Pruning, folder_values
from lrpipe.io.table import AS_TEXT, Request, Table
from lrpipe.stream.partition import miscounted


@dataclass(frozen=True)
class Opened:
    tables: Mapping[str, Table]  # each under a key that stays the same when other files are added
    passed_over: Sequence[str] = ()  # what was in a folder and was not read, though it may not be only a note
    delta_versions: Mapping[str, int] = field(default_factory=dict)
    is_query: bool = False


def open_paths(paths: Sequence[str], request: Request, window: Pruning | None = None) -> Opened:
    found: dict[str, tuple[Listed, Table]] = {}
    passed_over: list[str] = []
    for number, entry in enumerate(paths):
        listing, before = Listing(entry, window), len(found)
        files = listing.files()
        own = replace(request, is_one_of_many=len(paths) > 1 or len(files) > 1 or listing.has_pruned)
        for each in files:
            if table := _opened(each, own):
                found[f"{number}:{each.key}" if number else each.key] = each, table
            elif not is_for_people(each.file):
                passed_over.append(each.file.name)
        if len(found) == before and not listing.has_pruned:
            has_content = any(each.file.size and not is_for_people(each.file) for each in files)
            refusal = NoRows if listing.is_there and len(paths) == 1 and not has_content else DataError
            raise refusal(f"{listing.name} holds or matches no data file.", "Check the path, and the column names.")
        passed_over += listing.passed_over
    if not found:
        raise NoRows(f"{listing.name} has no rows in the window {window}.", "Check load.as_of and load.window.")
    files = [each for each, _ in found.values()]
    _refuse_repeats(files)
    kept = _folder_columns(files, request.names)
    tables = {key: _with_folder_columns(each, table, kept) for key, (each, table) in found.items()}
    versions = {each.delta.name: each.delta.version for each in files if each.delta}
    return Opened(tables, list(dict.fromkeys(passed_over)), versions)


def _opened(listed: Listed, request: Request) -> Table | None:
    """Return a file's table, or None if it is one of several and holds no rows."""
    try:
        return open_file(listed.file, request) if listed.is_chosen else open_if_it_holds_rows(listed.file, request)
    except NoRows:
        if request.is_one_of_many:
            return None
        raise


def _refuse_repeats(files: Sequence[Listed]) -> None:
    seen = set()
    for each in files:
        location = each.file.location
        real = location if "://" in location else os.path.realpath(location)
        if real in seen:
            raise DataError(f"load.path names {each.file.name} twice.", "List each file once.")
        seen.add(real)


def _folder_columns(files: Sequence[Listed], names: Sequence[str]) -> set[str]:
    """Return the keys of the folders that are columns.

    One above the path that was given, as in /mnt/env=prod/sales, is a column only if it varies or the config names it.
    """
    values, below = defaultdict(set), set[str]()
    for each in files:
        below.update(folder_values(each.key))
        for name, value in folder_values(each.file.location).items():
            values[name].add(value)
    asked = set(map(folded, names))
    return {name for name in values if name in below or len(values[name]) > 1 or folded(name) in asked}


def _with_folder_columns(listed: Listed, table: Table, kept: set[str]) -> Table:
    location, own = listed.file.location, set(map(folded, named(table.header)))
    if listed.delta:
        stated, rows = listed.delta.stated_rows(location), sum(each.rows for each in table.partitions({}, AS_TEXT))
        if stated not in (None, rows):
            raise miscounted(f"{listed.delta.name}, in its file {listed.key},", stated or 0, rows)
        constants = listed.delta.constants(location)
    else:
        values = folder_values(location).items()
        constants = {name: pl.Series([value], dtype=pl.String) for name, value in values if name in kept}
    lacking = {name: value for name, value in constants.items() if folded(name) not in own}
    return with_constants(table, lacking, are_untyped=not listed.delta)
