"""The docs' examples run, and their tables agree with the code and the records."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from hpca_mode import __all__ as public
from hpca_mode.report import evidence
from hpca_mode.spec.settings import Section, Settings
from tests.samples import TINY, save_image, stripes

PROJECT = Path(__file__).resolve().parent.parent
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def settings_table(model=Settings, prefix=""):
    for name, field in model.model_fields.items():
        if isinstance(field.default, Section):
            yield from settings_table(type(field.default), f"{name}.")
        else:
            choices = re.findall(r"'([\w-]+)'", str(field.annotation))
            meaning = field.description + (f": {', '.join(f'`{choice}`' for choice in choices)}" if choices else "")
            yield f"| `{prefix}{name}` | {json.dumps(field.default).replace(chr(34), '')} | {meaning} |\n"


def test_the_settings_page_is_the_settings():
    """`python -m tests.test_docs` prints the rows."""
    assert (PROJECT / "docs/settings.md").read_text("utf-8").endswith("|---|\n" + "".join(settings_table()))


@pytest.mark.parametrize("number", range(3))
def test_the_api_examples(number):
    exec(blocks(PROJECT / "docs/api.md", "python")[number], {})


def test_the_api_page_names_the_public_surface():
    assert (
        sorted(re.findall(r"^\| `(\w+)` \| (?:a|the) ", (PROJECT / "docs/api.md").read_text("utf-8"), re.MULTILINE))
        == public
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_links(page, hpca):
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
    targets = re.findall(r"^([a-z-]+):", (PROJECT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:^|`)make ([a-z-]+)", text, re.MULTILINE)) <= set(targets)
    assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", text))


def test_results_and_the_headline_agree_with_the_records():
    for path, text in evidence.pages(PROJECT).items():
        assert path.read_text("utf-8") == text, "run `make results`"


def test_and_would_not_if_a_record_changed(tmp_path):
    shutil.copytree(PROJECT / "results", tmp_path / "results")
    shutil.copy(PROJECT / "README.md", tmp_path)
    for path in tmp_path.glob("results/*/trials/softhebb.seed0.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"accuracy": 1}))
    assert all(path.read_text("utf-8") != text for path, text in evidence.pages(tmp_path).items())


if __name__ == "__main__":
    print(*settings_table(), sep="", end="")
