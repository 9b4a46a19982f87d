"""The fingerprint of a file follows its syntax tree, and nothing else."""

from pathlib import Path

import pytest

from hpca_mode.plugins.file_fingerprint import fingerprint_file
from tests.helpers.samples import written

SOURCE = """import math

class Gain:
    def apply(self, x, *, scale=1, bias=None):
        if x:
            x = {**x, "é": f"{scale:>{bias}} {x!r}"}
            bias = ()
        return math.sqrt(scale), x
"""


def fingerprint(source):
    return fingerprint_file(Path(written("source.py", source)))


def test_the_fingerprint_is_the_one_that_folders_have_stored():
    """This value must hold in every release, and on every version of Python."""
    assert fingerprint(SOURCE) == "7d79d1b17601321e"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import math\n", '"""A docstring."""\n# A comment.\n\n\nimport math\n'),
        ("        if x:", '        """A docstring."""\n        if (x):'),
        ('"é"', "u'\\xe9'"),
        ("scale=1", "scale = 0x1"),
        ("    ", "\t"),
    ],
)
def test_comments_docstrings_and_formatting_do_not_count(old, new):
    assert old in SOURCE
    assert fingerprint(SOURCE.replace(old, new)) == fingerprint(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("scale=1", "scale=1.0"),
        ("scale=1", "scale=True"),
        ("scale=1", "scale='1'"),
        ("bias=None", "bias=0"),
        ("bias=None", "bias"),
        ("bias = ()", "bias = []"),
        ("            bias = ()", "        bias = ()"),
        ("!r", "!s"),
        ("sqrt", "exp"),
    ],
)
def test_any_other_edit_counts(old, new):
    assert old in SOURCE
    assert fingerprint(SOURCE.replace(old, new)) != fingerprint(SOURCE)


def test_a_file_that_cannot_be_parsed_counts_by_its_bytes():
    assert fingerprint("print 1") != fingerprint("print 2")
