"""The date of a message, and the sources that a hold or a purge must consider."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pimail.mail.dating import MAX_TRANSIT_TIME, get_received_at, is_valid_date, resolve_dates
from pimail.mail.headers import Headers

NOW = datetime(2027, 1, 8, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)
Y1970, Y2000, Y2019, Y2099 = (datetime(y, 1, 2, tzinfo=UTC) for y in (1970, 2000, 2019, 2099))

dates = st.datetimes(datetime(1960, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001


@pytest.mark.parametrize(
    ("sent_at", "received_at", "arrived_at", "expected_date", "expected_sources"),
    [
        pytest.param(Y2019 - HOUR, Y2019, Y2019, Y2019 - HOUR, {Y2019 - HOUR, Y2019}, id="usual"),
        pytest.param(Y2000, NOW, NOW, NOW, {Y2000, NOW}, id="scanner with an unset clock"),
        pytest.param(Y2000, None, NOW, NOW, {Y2000, NOW}, id="the same with no Received"),
        pytest.param(None, None, Y2019, Y2019, {Y2019}, id="no Date"),
        pytest.param(Y2019, Y2019, NOW, Y2019, {Y2019, NOW}, id="migrated mailbox"),
        pytest.param(NOW, None, Y2000, NOW, {Y2000, NOW}, id="false INTERNALDATE"),
        pytest.param(Y2099, Y2019, Y2019, Y2019, {Y2019}, id="Date in the future"),
        pytest.param(Y1970, Y1970, Y1970, NOW, {NOW}, id="unset clocks"),
        pytest.param(Y2019, None, Y2099, Y2019, {Y2019, Y2099}, id="fast server clock"),
    ],
)
def test_date_follows_sources(sent_at, received_at, arrived_at, expected_date, expected_sources):
    result = resolve_dates(sent_at, received_at, [arrived_at], NOW)
    assert (result.date, set(result.sources)) == (expected_date, expected_sources)


@settings(derandomize=True, max_examples=300)
@given(st.none() | dates, st.none() | dates, st.lists(dates, max_size=3))
def test_no_server_date_is_dropped_and_date_is_never_future(sent_at, received_at, arrivals):
    result = resolve_dates(sent_at, received_at, arrivals, NOW)
    assert {d for d in (received_at, *arrivals) if d and is_valid_date(d)} <= set(result.sources)
    assert result.date in result.sources
    assert is_valid_date(result.date)
    assert result.date <= NOW


@settings(derandomize=True, max_examples=300)
@given(dates, dates.filter(lambda date: is_valid_date(date) and date <= NOW))
def test_sender_cannot_move_date_beyond_transit_time(sent_at, received_at):
    result = resolve_dates(sent_at, received_at, [received_at], NOW)
    assert abs(result.date - received_at) <= MAX_TRANSIT_TIME


@pytest.mark.parametrize(
    "value",
    [
        "by mx.example.org; Fri, 8 Jan 2027 12:00:00 +0000",
        "from a ([2001:db8::12:34]) by b id 15.20.7409.3; 8 Jan 2027 13:00:00 +0100 (CET)",
        "by mx.example.org; Fri, 8 Jan 2027 12:00:00 +0000 (envelope-from a@example.com; x)",
        "by mx.example.org with SMTP id 1Ab Fri, 8 Jan 2027 12:00:00 +0000",
        "by relay with SMTP id 5F-1 2027-01-08 12:00:00.123 +0000 UTC m=+1.5",
        "by mx.example.org;\r\n\tFri,  8 Jan 2027\r\n\t12:00:00 +0000",
        "by mx.example.org; Fri Jan  8 12:00:00 2027",
    ],
)
def test_received_date_is_read_in_nonstandard_forms(value):
    assert get_received_at(Headers(f"Received: {value}\r\n".encode())) == NOW


def test_received_field_without_date_gives_none():
    assert get_received_at(Headers(b"Received: from a by b (Server 2019.10.12)\r\n")) is None
