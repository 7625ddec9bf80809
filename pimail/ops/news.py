"""What an alert says: the faults that began, last or ended since its channel was last told.

It holds nothing from any message: no subject, author, file name or text.
"""

import html
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct

from pimail.ops.faults import Fault, Kind, Severity
from pimail.ops.ledger import Told
from pimail.text import encode_json, sanitize_output

REMINDER = timedelta(days=1)
MAX_LISTED = 20  # of each sort, in the text

_SEEN_WITHOUT_DATABASE = (Kind.DATABASE_DOWN, Kind.DISK_LOW, Kind.ALERT_FAILING)
_EVENTS = (Kind.TOO_LARGE,)  # they neither last nor end


class News(Struct, frozen=True):
    started: list[Fault] = []
    lasting: list[Fault] = []
    cleared: list[Fault] = []

    def __bool__(self) -> bool:
        return bool(self.started or self.lasting or self.cleared)


def compare(
    told: Mapping[str, Told],
    faults: Collection[Fault],
    unsettled: Collection[str],
    now: datetime,
    *,
    sees_database: bool,
) -> tuple[News, dict[str, Told]]:
    """The news for a channel, and what it will have been told once it has them."""
    news, after = News(), dict(told)
    present = {f.key: f.without_content() for f in faults if f.severity is not Severity.ADVICE}
    for key, fault in present.items():
        if key in unsettled:
            continue
        if key not in told or (fault.kind in _EVENTS and fault.message != told[key].fault.message):
            news.started.append(fault)
        elif now - told[key].at >= REMINDER and fault.kind not in _EVENTS:
            news.lasting.append(fault)
        else:
            continue
        after[key] = Told(fault, now)
    for key, old in told.items():
        checked = sees_database or old.fault.kind in _SEEN_WITHOUT_DATABASE
        if checked and key not in present and key not in unsettled:
            del after[key]
            if old.fault.kind not in _EVENTS:
                news.cleared.append(old.fault)
    return news, after


class Alert(Struct, frozen=True):
    """With no news, it is a test."""

    host: str
    news: News = News()

    @property
    def subject(self) -> str:
        sorts = self._sorts()
        if not sorts:
            return f"pimail on {self.host}: This is a test."
        label, faults = next(iter(sorts.items()))
        more = sum(map(len, sorts.values())) - 1
        first = faults[0].headline.rstrip(":")
        return sanitize_output(
            f"pimail on {self.host}: {label}: {first}" + f" (+{more})" * bool(more)
        )

    @property
    def text(self) -> str:
        paragraphs = []
        for label, faults in self._sorts().items():
            for fault in faults[:MAX_LISTED]:
                lines = [fault.headline] if label == "Cleared" else [fault.cause, fault.remedy]
                paragraphs.append(f"{label}: " + "\n".join(map(sanitize_output, lines)))
            if len(faults) > MAX_LISTED:
                paragraphs.append(f"And {len(faults) - MAX_LISTED:,} more: pimail status --all")
        test = (
            "pimail tells you this way when a fault starts, daily while it lasts, and at its end."
        )
        return "\n\n".join(paragraphs or [test]) + "\n"

    @property
    def json(self) -> bytes:
        """Chat services show `text`, in which Slack takes <...> for a link or a mention."""
        text = html.escape(f"{self.subject}\n\n{self.text}", quote=False)
        lists = {
            sort: [fault.described() for fault in faults]
            for sort, faults in msgspec.structs.asdict(self.news).items()
        }
        return encode_json({"subject": self.subject, "text": text, "host": self.host} | lists)

    def _sorts(self) -> dict[str, list[Fault]]:
        news = self.news
        sorts = {"New": news.started, "Still": news.lasting, "Cleared": news.cleared}
        return {label: faults for label, faults in sorts.items() if faults}
