"""Adding up what batches give, when each may give only a part."""

import operator
from collections.abc import Mapping
from typing import Any, TypeVar

K = TypeVar("K")


def by_key(earlier: Mapping[K, Any], later: Mapping[K, Any]) -> dict[K, Any]:
    return {**earlier, **{key: earlier[key] + value if key in earlier else value for key, value in later.items()}}


def by_place(earlier: tuple[Any, ...], later: tuple[Any, ...]) -> tuple[Any, ...]:
    """Return the sums, place by place. A batch with no rows gives an empty tuple."""
    return tuple(map(operator.add, earlier, later)) if earlier and later else earlier or later
