"""Species by day and site, where "not heard" differs from "not recorded"."""

from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from makers import rows_of

from fieldzoo.review.activity import activity, sites_of
from fieldzoo.review.detections import Coverage

COVERAGE = """file,seconds_analysed,seconds_flat,clock_time,problem,gaps_s
s/wood/20240501_233000.wav,3600,0,,,
s/wood/20240504_050000.wav,1800,900,,,
s/wood/20240505_235000.wav,900,0,,damaged,300.000-900.000
s/=pond/20240501_050000.wav,0,0,,not readable,
s/=pond/late.wav,360,0,,,
"""
FOUND = """file,start_s,end_s,label,score,clock_time
s/wood/20240501_233000.wav,10,11.5,owl,0.9,
s/wood/20240501_233000.wav,1800,1801.5,owl,0.6,
s/wood/20240501_233000.wav,1900,1901.5,'=wren <script>,0.7,
s/=pond/late.wav,0,1.5,owl,0.8,
"""


@pytest.fixture
def summary(cli, tmp_path):
    def run(*arguments, found=FOUND, coverage=COVERAGE, fails=False):
        (tmp_path / "found.csv").write_text(found, encoding="utf-8")
        (tmp_path / "found.coverage.csv").write_text(coverage, encoding="utf-8")
        arguments = [f"input={tmp_path}/found.csv", f"output={tmp_path}/days.csv", "overwrite=true", *arguments]
        error = cli("summary", *arguments, fails=fails).error
        return error or [list(row.values()) for row in rows_of(tmp_path / "days.csv")]

    return run


def test_each_day_has_its_hours_and_counts(summary, tmp_path):
    assert summary() == [
        ["'=pond", "2024-05-01", "0.0", "", ""],
        ["'=pond", "unknown", "0.1", "0", "1"],
        ["wood", "2024-05-01", "0.5", "0", "1"],
        ["wood", "2024-05-02", "0.5", "1", "1"],
        ["wood", "2024-05-03", "0.0", "", ""],
        ["wood", "2024-05-04", "0.25", "0", "0"],
        ["wood", "2024-05-05", "0.083333", "0", "0"],
        ["wood", "2024-05-06", "0.166667", "0", "0"],
    ]
    page = (tmp_path / "days.html").read_text(encoding="utf-8")
    assert "=wren &lt;script&gt;" in page and "<script>" not in page and page.count("<image ") == 2
    assert "2 in all, on 2 of 5 recorded days" in page


def test_settings_choose_the_detections_the_clock_and_the_site(summary):
    rows = summary("classes=[owl]", "threshold=0.7", "shift_h=2", r"site=\.(wav)")
    assert rows[:2] == [["wav", "2024-05-01", "0.0", ""], ["wav", "2024-05-02", "1.0", "1"]]


def test_a_table_saved_by_a_spreadsheet_gives_the_same(summary):
    saved = "\ufeff" + FOUND.replace(",", ";").replace(".5;", ",5;").replace(";0.", ";0,").replace("\n", "\r\n")
    assert summary(found=saved) == summary()


def test_nothing_heard_still_gives_the_hours(summary):
    assert summary(found=FOUND.splitlines()[0])[2] == ["wood", "2024-05-01", "0.5"]


def test_tables_that_do_not_belong_together_are_refused(summary, tmp_path):
    assert "no row in the coverage" in summary(coverage=COVERAGE.replace("late", "other"), fails=True)
    assert "counted twice" in summary(f"input=[{tmp_path}/found.csv,{tmp_path}/found.csv]", fails=True)
    assert "line 2: score" in summary(found=FOUND.replace("0.9", ""), fails=True)
    assert "is an input" in summary(f"output={tmp_path}/found.coverage.csv", fails=True)


@pytest.mark.parametrize(
    ("files", "sites"),
    [
        (["/a/wood/20240501/x.wav", "/a/wood/20240502/x.wav"], ["wood", "wood"]),
        (["a/2024/wood/Data/x.wav", "a/2025/pond/Data/x.wav"], ["wood", "pond"]),
        (["D:\\cards\\wood\\x.wav", "D:\\cards\\pond\\x.wav"], ["wood", "pond"]),
        (["x.wav"], ["all"]),
    ],
)
def test_a_site_is_the_first_folder_that_differs_and_is_no_date(files, sites):
    assert sites_of(files, None) == sites


@given(st.lists(st.tuples(st.integers(0, 10**6), st.floats(0, 10**5)), min_size=1, max_size=5), st.floats(-24, 24))
def test_every_second_lies_in_exactly_one_hour(recordings, shift_h):
    coverage = {
        f"{number}-at-{datetime(2024, 5, 1) + timedelta(seconds=start):%Y%m%d_%H%M%S}.wav": Coverage([(0, length)], 1)
        for number, (start, length) in enumerate(recordings)
    }
    (site,) = activity([], coverage, None, shift_h).values()
    assert sum(row[1] for row in site.rows([])) == pytest.approx(sum(own for _, own in recordings) / 3600, abs=1e-4)
    assert max(site.seconds.values()) <= 3600.001 * len(recordings)
