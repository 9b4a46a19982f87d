"""Where the tests find the checkout's files."""

from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
