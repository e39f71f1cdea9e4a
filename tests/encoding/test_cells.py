from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnnprior.encoding.cells import Cells
from bnnprior.encoding.dates import read_dates
from bnnprior.encoding.numbers import read_numbers


def cells(*texts):
    return Cells(pd.Series(texts, name="c", dtype=object))


def days(*times):
    return [(time - datetime(1970, 1, 1)) / timedelta(days=1) for time in times]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["$1,250.00", "$3", "-$4.50", "($2.00)", "7"], [1250, 3, -4.5, -2, 7]),
        (["1.250,50 €", "3,00 €"], [1250.5, 3]),
        (["12%", "0.5 %", "−100%"], [0.12, 0.005, -1]),
        (["1'250.5", "1 250.5", "1\u202f250.5", "12,34,567.5"], [1250.5] * 3 + [1234567.5]),
        (["80 kg", "72.5KG"], [80, 72.5]),
        (["1e-3", "+.5", "2."], [0.001, 0.5, 2]),
        (["1", "NA", "", "n/a", "-", "#DIV/0!", "?", None], [1] + [np.nan] * 7),
    ],
)
def test_numbers_as_people_write_them(texts, expected):
    np.testing.assert_allclose(read_numbers(cells(*texts)).values, expected)


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["$1", "$2", "€3"], "row 2, column 'c' holds '€3', which is not in '\\$'"),
        (["12%", "15%", "12"], "holds '12', which is not in '%'"),
        (["1", "2", "3k"], "holds '3k', which is not a plain number"),
        (["1,250", "3"], "decimals or thousands"),
        (["1.250 €", "3 €"], "decimals or thousands"),
        (["1.5", "12,34.5"], "holds '12,34.5'"),
        (["1", "<5"], "holds '<5'"),
        (["1", "1e999"], "holds '1e999'"),
    ],
)
def test_a_doubtful_number_is_named(texts, cause):
    with pytest.raises(ValueError, match=cause):
        read_numbers(cells(*texts))


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from(["$", "£", ""]))
def test_any_formatted_amount_reads_back(cents, currency):
    texts = [f"{currency}{each / 100:,.2f}" for each in cents]
    swapped = [text.translate(str.maketrans(",.", ".,")) for text in texts]
    for spelling in (texts, swapped):
        np.testing.assert_allclose(read_numbers(cells(*spelling)).values, np.divide(cents, 100))


DAYS = "%Y-%m-%d|%Y/%m/%d|%Y%m%d|%d/%m/%Y|%m/%d/%Y|%d.%m.%Y|%m-%d-%Y|%d/%m/%y|%d %b %Y|%d-%b-%y"
DAYS += "|%B %d, %Y|%A, %d %B %Y"
TIMES = "%Y-%m-%dT%H:%M:%SZ|%Y-%m-%d %H:%M|%d/%m/%Y %H:%M:%S|%m/%d/%Y %I:%M %p|%b %d, %Y, %H:%M"


@pytest.mark.parametrize("spelling", f"{DAYS}|{TIMES}".split("|"))
@given(st.lists(st.integers(0, 40 * 365 * 24 * 60), max_size=4))
def test_any_spelling_of_a_date_reads_back(spelling, minutes):
    times = [datetime(1990, 1, 25) + timedelta(minutes=each) for each in [0, *minutes]]
    expected = days(*times) if "%M" in spelling else np.floor(days(*times))
    read = read_dates(cells(*(time.strftime(spelling) for time in times), "", "NA"))
    np.testing.assert_allclose(read.days, [*expected, np.nan, np.nan], rtol=1e-12)


def test_offsets_ordinals_and_times_of_day():
    assert read_dates(cells("2024-03-01T02:00:00+02:00", "Sept 3rd, 2024")).days.tolist() == days(
        datetime(2024, 3, 1), datetime(2024, 9, 3)
    )
    assert read_dates(cells("06:00", "6:00 PM", "12 pm")).days.tolist() == [0.25, 0.75, 0.5]
    for april in ("Apr-15", "2015/04", "2015Q2", "2015-04", "2015-04-01 00:00:00 UTC"):
        assert read_dates(cells(april)).days.tolist() == days(datetime(2015, 4, 1))


def test_day_and_month_are_never_guessed():
    column = cells("01/01/2024", "01/02/2024")
    with pytest.raises(ValueError, match=r"'01/02/2024', are ambiguous.*--type 'c=day-first'"):
        read_dates(column)
    assert np.ptp(read_dates(column, "day-first").days) == 31
    assert np.ptp(read_dates(column, "month-first").days) == 1


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["25/01/2024", "26/01/2024", "01/25/2024"], "holds '01/25/2024'"),
        (["2024-01-31", "2024-02-31"], "holds '2024-02-31'"),
        (["2024-01-31", "today"], "holds 'today'"),
        (["25/01/65", "25/01/75"], "two digits"),
        (["25/01/40", "25/01/65"], "two digits"),
    ],
)
def test_a_doubtful_date_is_named(texts, cause):
    with pytest.raises(ValueError, match=cause):
        read_dates(cells(*texts))
