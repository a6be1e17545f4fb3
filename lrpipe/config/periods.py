"""Days, and lengths of time such as `90d`."""

import calendar
import re
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator

from lrpipe.config.base import refuse
from lrpipe.errors import ConfigError

_LENGTH = re.compile(r"([1-9][0-9]{0,4}) ?(d|w|mo|y)")


def _length(value: Any) -> Any:
    if not _LENGTH.fullmatch(str(value)):
        raise refuse("must be days, weeks, months or years, as in 90d, 2w, 6mo or 1y")
    return value


def _day(value: Any) -> date:
    """Return a date, or the day in UTC of a time such as a scheduler gives."""
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise refuse("must be a date, as in 2026-06-30") from None
    return (moment.astimezone(UTC) if moment.tzinfo else moment).date()


Length = Annotated[str, BeforeValidator(_length)]
Day = Annotated[date, BeforeValidator(_day)]


def day_or_today(given: object) -> date:
    """Return the day that a caller gave as a date or in text, or else today's."""
    try:
        return today() if given is None else _day(given)
    except ValueError:
        raise ConfigError(f"as_of: {given!r} is not a date.", "Give one such as 2026-06-30.") from None


def today() -> date:
    return datetime.now(UTC).date()


def earlier(day: date, length: str) -> date:
    """Return the day that is a length of time before another. A month before 31 March is the end of February."""
    found = _LENGTH.fullmatch(length)
    assert found
    count, unit = int(found[1]), found[2]
    if unit in ("d", "w"):
        return date.fromordinal(max(day.toordinal() - count * (7 if unit == "w" else 1), 1))
    year, month = divmod(day.year * 12 + day.month - 1 - count * (12 if unit == "y" else 1), 12)
    if year < 1:
        return date.min
    return date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def first_of(length: str, ending: date) -> date:
    """Return the first day of the period of this length whose last day is `ending`."""
    return earlier(ending, length) + timedelta(days=1)
