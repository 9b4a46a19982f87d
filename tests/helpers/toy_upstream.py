"""Helpers for the tests of `hpca patches`, which work on small git repositories of their own."""

import subprocess

#: The files of the toy upstream. One has Windows line ends.
ORIGINAL_FILES = {
    "rule.py": b"def first():\r\n    return 1\r\n\r\ndef second():\r\n    return 2\r\n",
    "data.py": b"alpha\nbeta\n",
    "other.py": b"x\n",
}


def git(folder, *arguments):
    """Run git in the folder, and return its output."""
    return subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True, text=True).stdout.strip()


def insert_line(upstream, path, after_line, text):
    """Add a line to a file of the checkout."""
    lines = upstream.read_working_file(path).splitlines(keepends=True)
    lines.insert(after_line, text)
    (upstream.folder / path).write_bytes(b"".join(lines))


def read_files(folder):
    """Return the content of each file in the folder, by its name."""
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
