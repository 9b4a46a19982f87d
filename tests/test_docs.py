"""The docs' examples run, their links hold, and their figures agree with the code and the records."""

import doctest
import json
import re
import shlex
import shutil
import tomllib
from contextlib import chdir
from pathlib import Path

import pytest
import yaml
from PIL import Image

import hpca_mode
from hpca_mode.learners.learner import Trial
from hpca_mode.model import Model
from hpca_mode.rules.view import View
from tests.helpers.paths import PROJECT
from tests.helpers.samples import TINY, save_image, stripes
from tools import accuracy_and_time, league, picture, results, slots
from tools.records import Records

DOCS = PROJECT / "docs"
PAGES = [PROJECT / "README.md", *sorted(DOCS.glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def test_the_settings_page_agrees_with_the_schema():
    text = (DOCS / "settings.md").read_text("utf-8")
    assert slots.fill(text, Records(Path("no-results"))) == text, "run `make results`"


@pytest.mark.medium
@pytest.mark.parametrize("code", code_blocks(DOCS / "api.md", "python"), ids=lambda code: code.splitlines()[0])
def test_the_python_examples_run(code):
    exec(code, {})


PUBLIC = {name: getattr(hpca_mode, name) for name in hpca_mode.__all__}
# doctest does not look inside a cached property.
PUBLIC |= {"Model": Model, "Model.module": Model.module.func, "View": View, "Trial": Trial}


@pytest.mark.medium
@pytest.mark.parametrize("name", PUBLIC)
def test_each_public_name_has_an_example_that_runs(name):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for docstring in doctest.DocTestFinder().find(PUBLIC[name]):
        Path(docstring.name).mkdir()
        with chdir(docstring.name):
            runner.run(docstring)
    assert runner.tries > 0
    assert runner.failures == 0


def test_the_api_reference_has_every_public_name():
    reference = (DOCS / "reference/python.rst").read_text("utf-8")
    assert sorted(re.findall(r"^\.\. auto\w+:: (\w+)(?:\(\))?$", reference, re.MULTILINE)) == hpca_mode.__all__


def test_the_citation_and_the_changelog_have_the_packages_version():
    version = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert yaml.safe_load((PROJECT / "CITATION.cff").read_bytes())["version"] == version
    assert f"\n## {version}\n" in (PROJECT / "CHANGELOG.md").read_text("utf-8")


def write_example_files(page):
    """Write each code block that starts with a file's name, and a folder of photos."""
    for block in code_blocks(page, "yaml") + code_blocks(page, "python"):
        match = re.match(r"# (\S+)\n", block)
        if match:
            Path(match[1]).write_text(block)
    images, labels = stripes(18)
    for index, image in enumerate(images):
        split = "test" if index < 6 else "train"
        save_image(Path(f"photos/{split}/{labels[index]}/{index}.png"), image)


def list_hpca_commands(page):
    """Return the arguments of each `hpca` command in the page's shell blocks and tables."""
    lines = [line for block in code_blocks(page, "sh") for line in block.splitlines()]
    lines += re.findall(r"\| `(hpca run [a-z].*?)`", page.read_text("utf-8"))
    commands = [shlex.split(line, comments=True) for line in lines]
    return [words[1:] for words in commands if words[0].endswith("hpca")]


def run_commands(page, hpca):
    """Run the page's commands. A study of its own data runs on a tiny budget, and any other is only planned."""
    write_example_files(page)
    for arguments in list_hpca_commands(page):
        if arguments[0] == "run" and {"photos", "mine.yaml"} & set(arguments):
            arguments += ["--data=photos", "--seeds=1"]
            arguments += [f"--set={key}={value}" for key, value in TINY["conv"].items()]
        elif arguments[0] == "run":
            arguments.append("--dry-run")
        outcome = hpca(*arguments)
        assert outcome.status == 0, (arguments, outcome.err)


@pytest.mark.medium
@pytest.mark.parametrize("page", [page for page in PAGES if list_hpca_commands(page)], ids=lambda page: page.name)
def test_the_commands_run(page, hpca):
    run_commands(page, hpca)


@pytest.mark.medium
def test_the_tutorial_ends_in_a_verdict_against_two_controls(hpca):
    run_commands(DOCS / "extending.md", hpca)
    verdicts = hpca("report", "runs/conscience", "--json").json()["verdicts"]
    controls = {verdict["condition"]: verdict["controls"] for verdict in verdicts}
    assert controls["conscience"] == ["conscience-matched", "conscience-blind"]


@each_page
def test_each_make_target_that_is_named_exists(page):
    targets = re.findall(r"^([a-z-]+):", (PROJECT / "Makefile").read_text(), re.MULTILINE)
    named = re.findall(r"(?:^|`)make ([a-z-]+)", page.read_text("utf-8"), re.MULTILINE)
    assert set(named) <= set(targets)


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def list_anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)$", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_broken_links(page):
    text = read_prose(page)
    broken = []
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", text) + re.findall(r'<img src="([^"]+)"', text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize(
    "page",
    [*PAGES, PROJECT / "CHANGELOG.md", *sorted(PROJECT.glob("results/**/*.md"))],
    ids=lambda page: page.relative_to(PROJECT).as_posix(),
)
def test_links_and_their_anchors_hold(page):
    assert find_broken_links(page) == []


def test_a_missing_file_or_heading_is_a_broken_link():
    Path("a.md").write_text("# The paper's `rows`\n[1](#the-papers-rows) [2](a.md#rows) [3](b.md)\n")
    assert find_broken_links(Path("a.md")) == ["a.md#rows", "b.md"]


@each_page
def test_no_line_of_prose_begins_with_a_slot(page):
    """Markdown would take the line for HTML, and end the paragraph there."""
    assert re.findall(r"^[ -]*<!-- results [^>]*-->(?!<!--).+", page.read_text("utf-8"), re.MULTILINE) == []


@pytest.mark.slow
def test_the_pages_and_the_pictures_agree_with_the_records():
    records = Records(PROJECT / "results")
    for path, text in results.pages(PROJECT, records).items():
        assert path.read_text("utf-8") == text, f"{path.name}: run `make results`"
    with Image.open(records.path / results.PICTURE) as image:
        assert image.text["Description"] == picture.description(records), "run `make results`"
    with Image.open(records.path / results.LEAGUE_CHART) as image:
        assert image.text["Description"] == league.description(records), "run `make results`"
    with Image.open(records.path / results.TIME_CHART) as image:
        assert image.text["Description"] == accuracy_and_time.description(records), "run `make results`"


@pytest.mark.slow
def test_a_changed_record_changes_the_pages_and_the_picture(tmp_path):
    shutil.copytree(PROJECT / "results", tmp_path / "results")
    shutil.copy(PROJECT / "README.md", tmp_path)
    for path in tmp_path.glob("results/*/*/trials/softhebb.seed0.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"accuracy": 1}))
    records = Records(tmp_path / "results")
    assert all(path.read_text("utf-8") != text for path, text in results.pages(tmp_path, records).items())
    assert picture.description(records) != picture.description(Records(PROJECT / "results"))
