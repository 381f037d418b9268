"""GoldenGate's spellings of a time. A time stays text until a target needs it as one."""

import re
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from trailfold.changes.values import MisfitError, Value

TIME_TEXT = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[ :T](\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?"
    r" ?(?:(Z|[+-]\d\d:\d\d)|(UTC|GMT|[A-Z]\w+/[\w/+-]+))?)?",
    re.ASCII,
)


def zone_name(region: str) -> str | None:
    """The proper spelling of a region, which Oracle may write in capitals."""
    return "UTC" if region.upper() in ("UTC", "GMT") else _regions().get(region.upper())


def zone_suffix(time_zone: str) -> str:
    """What a source's times lack. One with no zone is read as UTC anyway."""
    return "" if time_zone == "UTC" else time_zone


def plain_time(value: Value, zone: str = "") -> Value:
    """One spelling, whatever the format, with `zone` if it had none. Other values pass."""
    match = TIME_TEXT.fullmatch(value) if type(value) is str else None
    if not match:
        return value
    day, clock, fraction, offset, region = match.groups()
    fraction = (fraction or "").rstrip("0")
    zone = offset or (region and (zone_name(region) or region)) or zone
    before_zone = " " if zone[1:2].isalpha() else ""
    return f"{day} {clock or '00:00:00'}{'.' if fraction else ''}{fraction}{before_zone}{zone}"


def iso_time(value: Value) -> str:
    """Any of GoldenGate's spellings of a time as ISO 8601, with every digit."""
    match = TIME_TEXT.fullmatch(value) if isinstance(value, str) else None
    if not match:
        raise MisfitError("is not a date or a time")
    day, clock, fraction, offset, region = match.groups()
    if not clock:
        return day
    if region:
        offset = _offset(f"{day}T{clock}", region)
    return f"{day}T{clock}{'.' + fraction if fraction else ''}{offset or ''}"


def as_time(value: Value) -> datetime:
    """A time in UTC, which is also how one with no zone is read."""
    text = iso_time(value)
    if re.search(r"\.\d{6}0*[1-9]", text):
        raise MisfitError("is finer than a microsecond")
    try:
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise MisfitError("is not a real time in the years 1 to 9999 UTC") from None


def commit_seconds(value: Value) -> float | None:
    """A commit time on the scale of `time.time()`. A chunk need not carry a readable one."""
    try:
        return as_time(re.sub(r"(?<=\.\d{6})\d+", "", str(value))).timestamp()
    except MisfitError:
        return None


def _offset(local_time: str, region: str) -> str:
    try:
        local = datetime.fromisoformat(local_time).replace(tzinfo=ZoneInfo(zone_name(region) or ""))
    except ValueError:
        raise MisfitError("is not a real time in a known region") from None
    # A time that the clocks skipped would pass for the one an hour later, and share its key.
    if local.utcoffset() < local.replace(fold=1).utcoffset():  # type: ignore[operator]
        raise MisfitError("is a time that its region's clocks skipped")
    return local.isoformat().removeprefix(local_time)


@cache
def _regions() -> dict[str, str]:
    return {name.upper(): name for name in available_timezones() if "/" in name}
