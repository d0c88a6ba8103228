"""Numbers, times and names as the pages write them."""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from urllib.parse import quote, urlencode

from wardcast.record.times import DAY, HOUR, MINUTE, to_datetime
from wardcast.record.wording import day


@dataclass(frozen=True)
class Clock:
    """The site's clock at one moment."""

    now: datetime
    site_zone: tzinfo | None

    @property
    def zone(self) -> tzinfo:
        return self.site_zone or UTC

    def local(self, time: datetime | float) -> datetime:
        return (time if isinstance(time, datetime) else to_datetime(time)).astimezone(self.zone)

    def day(self, time: datetime | float) -> str:
        """With its year only if that is over half a year away."""
        local = self.local(time)
        return day(local, with_year=abs((local - self.now).days) > 182)

    def when(self, time: datetime | float) -> str:
        """With its zone only in the hour that the clock repeats."""
        local = self.local(time)
        is_repeated = local.utcoffset() != local.replace(fold=1 - local.fold).utcoffset()
        return f"{self.day(time)} {local:%H:%M}" + (f" {local:%Z}" if is_repeated else "")

    def stamp(self) -> str:
        local = self.local(self.now)
        return f"{day(local)} {local:%H:%M %Z}"

    def ago(self, time: datetime) -> str:
        seconds = (self.now - time).total_seconds()
        return "just now" if seconds < MINUTE else f"{duration(seconds / HOUR)} ago"


def duration(hours: float) -> str:
    if hours < 1:
        return f"{hours * HOUR // MINUTE:.0f} min"
    days = hours * HOUR / DAY
    return f"{hours:.0f} h" if days <= 4 else f"{days:.0f} days" if days <= 28 else f"{days / 7:.0f} weeks"


def amount(value: float | None) -> str:
    return "?" if value is None else f"{value:,.6g}"


def signed(value: float, decimals: int = 2) -> str:
    rounded = round(value, decimals)
    return f"{rounded:+,.{decimals}f}".replace("-", "−") if rounded else f"{0:.{decimals}f}"


def words(name: str) -> str:
    """A field's name in words: `p_in_range` is `chance in range`."""
    spelt = {"egfr": "eGFR", "cyp3a5": "CYP3A5", "aki": "AKI"}
    name = f"chance_{name[2:]}" if name.startswith("p_") else name
    return " ".join(spelt.get(word, word) for word in name.split("_"))


def heading(name: str) -> str:
    text = words(name)
    return text if text.startswith("eGFR") else text[:1].upper() + text[1:]


def patient_url(patient_id: str, monitor: str = "", then: str = "") -> str:
    """With no monitor named, the page opens on the most urgent."""
    query = f"?{urlencode({'monitor': monitor})}" if monitor else ""
    return f"/patients/{quote(patient_id, safe='')}{then}{query}"
