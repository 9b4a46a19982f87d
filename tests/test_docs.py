"""The docs' examples run, and their tables agree with the code and the records."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image

from hpca_mode import __all__ as public
from hpca_mode.config.base import choices
from hpca_mode.config.display import as_text
from hpca_mode.config.keys import CONDITION_KEYS, LAYER_KEYS
from hpca_mode.config.layers import BlockSettings, PopulationSettings
from hpca_mode.config.settings import Settings
from tests.helpers.paths import PROJECT
from tests.helpers.samples import TINY, save_image, stripes
from tools import league, picture, results
from tools.records import Records

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def documented(heading):
    """Key → its default and its meaning, from the table under a heading of docs/settings.md."""
    text = (PROJECT / "docs/settings.md").read_text("utf-8").split(f"## {heading}\n")[1].split("\n## ")[0]
    return {key: cells for key, *cells in re.findall(r"^\| `([\w.]+)` \| (.*?) \| (.*) \|$", text, re.MULTILINE)}


def field_of(key):
    section, _, name = key.rpartition(".")
    return (Settings.model_fields[section].annotation if section else Settings).model_fields[name]


@pytest.mark.parametrize(
    ("heading", "fields"),
    [
        ("A condition", {key: field_of(key) for key in CONDITION_KEYS}),
        ("A conv, local or dense layer", BlockSettings.model_fields),
        ("A population layer", PopulationSettings.model_fields),
    ],
)
def test_the_settings_page_has_every_key_with_its_default_and_choices(heading, fields):
    rows = documented(heading)
    assert rows.keys() == fields.keys()
    for key, (default, meaning) in rows.items():
        assert all(f"`{choice}`" in meaning for choice in choices(fields[key].annotation)), key
        assert key in ("channels", "rule") or default == as_text(fields[key].default), key


def test_the_settings_page_has_every_shorthand():
    text = (PROJECT / "docs/settings.md").read_text("utf-8")
    assert [key for key in LAYER_KEYS if f"`{key}`" not in text] == []


@pytest.mark.parametrize("number", range(4))
def test_the_api_examples(number):
    exec(blocks(PROJECT / "docs/api.md", "python")[number], {})


def test_the_api_page_names_the_public_surface():
    assert (
        sorted(re.findall(r"^\| `(\w+)` \| (?:a|the) ", (PROJECT / "docs/api.md").read_text("utf-8"), re.MULTILINE))
        == public
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands(page, hpca):
    """A run on the page's own data is real, on a tiny budget; any other is planned in full."""
    for block in blocks(page, "yaml") + blocks(page, "python"):
        if named := re.match(r"# (\S+)\n", block):
            Path(named[1]).write_text(block)
    for number, (image, label) in enumerate(zip(*stripes(18), strict=True)):
        save_image(Path(f"photos/{'test' if number < 6 else 'train'}/{label}/{number}.png"), image)
    text = page.read_text("utf-8")
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()] + re.findall(
        r"\| `(hpca run [a-z].*?)`", text
    )
    for words in (shlex.split(line, comments=True) for line in lines):
        if words[0].endswith("hpca"):
            if words[1] == "run" and {"photos", "mine.yaml"} & set(words):
                words += [
                    "--data=photos",
                    "--seeds=1",
                    *(f"--set={key}={value}" for key, value in TINY["conv"].items()),
                ]
            elif words[1] == "run":
                words.append("--dry-run")
            outcome = hpca(*words[1:])
            assert outcome.status == 0, (words, outcome.err)
    if page.name == "extending.md":  # The tutorial ends in a verdict, against both controls.
        verdict = hpca("report", "runs/conscience", "--json").json()["verdicts"]
        assert {one["condition"]: one["controls"] for one in verdict}["conscience"] == [
            "conscience-matched",
            "conscience-blind",
        ]
    targets = re.findall(r"^([a-z-]+):", (PROJECT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:^|`)make ([a-z-]+)", text, re.MULTILINE)) <= set(targets)


def without_code(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    """Those that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)$", without_code(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    text = without_code(page)
    broken = []
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", text) + re.findall(r'<img src="([^"]+)"', text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize(
    "page",
    [*PAGES, PROJECT / "CHANGELOG.md", *sorted(PROJECT.glob("results/**/README.md"))],
    ids=lambda page: page.relative_to(PROJECT).as_posix(),
)
def test_links_and_their_anchors_hold(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_a_broken_link():
    Path("a.md").write_text("# The paper's `rows`\n[1](#the-papers-rows) [2](a.md#rows) [3](b.md)\n")
    assert broken_links(Path("a.md")) == ["a.md#rows", "b.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_line_of_prose_begins_with_a_slot(page):
    """Markdown would take the line for HTML, and end the paragraph there."""
    assert re.findall(r"^[ -]*<!-- results [^>]*-->(?!<!--).+", page.read_text("utf-8"), re.MULTILINE) == []


@pytest.mark.slow
def test_the_pages_and_the_picture_agree_with_the_records():
    records = Records(PROJECT / "results")
    for path, text in results.pages(PROJECT, records).items():
        assert path.read_text("utf-8") == text, f"{path.name}: run `make results`"
    with Image.open(records.path / results.PICTURE) as image:
        assert image.text["Description"] == picture.description(records), "run `make results`"
    with Image.open(records.path / results.LEAGUE_CHART) as image:
        assert image.text["Description"] == league.description(records), "run `make results`"


@pytest.mark.slow
def test_and_would_not_if_a_record_changed(tmp_path):
    shutil.copytree(PROJECT / "results", tmp_path / "results")
    shutil.copy(PROJECT / "README.md", tmp_path)
    for path in tmp_path.glob("results/*/*/trials/softhebb.seed0.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"accuracy": 1}))
    records = Records(tmp_path / "results")
    assert all(path.read_text("utf-8") != text for path, text in results.pages(tmp_path, records).items())
    assert picture.description(records) != picture.description(Records(PROJECT / "results"))
