import logging
from pathlib import Path

from fieldzoo.configs.commands import Summary
from fieldzoo.report.activity import write_activity
from fieldzoo.review.activity import activity
from fieldzoo.review.detections import read_coverage, read_detections, tables_of
from fieldzoo.runtime.files import check_suffix, check_writable
from fieldzoo.runtime.results import beside
from fieldzoo.runtime.tables.csv_files import write_csv

log = logging.getLogger(__name__)


def run(settings: Summary) -> None:
    check_suffix("output", table := Path(str(settings.output)), ".csv", ".txt")
    inputs = [path for own in tables_of(settings) for path in (own, beside(own, "coverage"))]
    for path in (table, page := table.absolute().with_suffix(".html")):
        check_writable(path, settings.overwrite, inputs)
    records, labels = read_detections(settings)
    sites = activity(records, read_coverage(settings), settings.site, settings.shift_h)
    if any((None, 0) in site.seconds for site in sites.values()):
        log.warning("Some recordings have no time such as 20240501_053000 in their names, so their date is unknown.")
    write_activity(page, sites, labels)
    rows = ([name, *row] for name, site in sites.items() for row in site.rows(labels))
    write_csv(table, ["site", "date", "hours_analysed", *labels], rows)
    print(f"Wrote {table} and {page.name}: {len(records):,} detections of {len(labels)} classes at {len(sites)} sites.")
