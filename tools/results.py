"""`make results` writes every page and picture that is generated from the records."""

from pathlib import Path

from hpca_mode.support.files import write_atomically
from tools import accuracy_and_time, findings, index, league, picture, slots
from tools.checkout import PROJECT
from tools.records import Records

PICTURE = "overview.png"
LEAGUE_CHART = "league.png"
TIME_CHART = "accuracy-and-time.png"


def pages(root: Path, records: Records) -> dict[Path, str]:
    """Return the text that each generated or filled-in page should hold."""
    texts = {
        records.path / "README.md": index.overview(records),
        records.path / "all.csv": index.every_trial(records),
    }
    for group in index.GROUPS:
        texts[records.path / group / "README.md"] = index.group_page(records, group)
    for page in (root / "README.md", *root.glob("docs/*.md")):
        texts[page] = slots.fill(page.read_text("utf-8"), records)
    return texts


def main() -> None:
    """Write the pages and the pictures."""
    records = Records(PROJECT / "results")
    for path, text in pages(PROJECT, records).items():
        write_atomically(path, text)
    write_atomically(records.path / PICTURE, picture.png(records))
    write_atomically(records.path / LEAGUE_CHART, league.png(records))
    write_atomically(records.path / TIME_CHART, accuracy_and_time.png(records))
    for path, content in findings.draw_pictures(records).items():
        write_atomically(path, content)


if __name__ == "__main__":
    main()
