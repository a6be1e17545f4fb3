"""What tells runs apart, in the few letters that a table of runs shows."""

from collections.abc import Iterator, Mapping, Sequence

_UNTOLD = ("track.", "name", "search", "other_columns", "fit.model", "fit.solver")  # the last two end every title
_OPTIONAL = ("features.", "interactions", "load.where", "load.derive.", "load.window", "fit.weights", "fit.by")
_SECTIONS = ("fit", "features", "load", "evaluate", "forecast")


def is_told(key: str) -> bool:
    return not key.startswith(_UNTOLD)


def setting(key: str, value: str) -> str:
    """Return a setting without its section, where it is clear without."""
    section, _, rest = key.partition(".")
    if key == "load.path":
        return value.rpartition("/")[2]
    return f"{rest if rest and section in _SECTIONS else key}={value}"


def differences(own: Mapping[str, str], earlier: Sequence[Mapping[str, str]]) -> list[str]:
    """Return the settings in which a run differs from some earlier ones, which come latest first."""
    found: dict[str, str] = {}
    for other in earlier:
        for key, text in _differences(own, other, tells_absence=other is earlier[0]):
            found.setdefault(key, text)
    # The date differs every night, and a rule or a gate seldom is what was being tried.
    late = ("load.as_of", "validate.", "evaluate.gates")
    return [found[key] for key in sorted(filter(is_told, found), key=lambda key: key.startswith(late))]


def _differences(own: Mapping[str, str], other: Mapping[str, str], tells_absence: bool) -> Iterator[tuple[str, str]]:
    ours, theirs = (each.get("features", "").strip("[]").split(", ") for each in (own, other))
    changed = [f"+{name}" for name in ours if name not in theirs] + [f"−{name}" for name in theirs if name not in ours]
    if changed:
        yield "features", " ".join(changed)
    for key, value in own.items():
        if key != "features" and other.get(key) != value and (key in other or key.startswith(_OPTIONAL)):
            yield key, setting(key, value)
    if tells_absence and not changed:
        yield from ((key, setting(key, "none")) for key in other if key not in own and key.startswith(_OPTIONAL))
