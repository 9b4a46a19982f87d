"""The table of how often verdicts are wrong, which `hpca bench --only verdicts` measures."""

from typing import Any

from hpca_mode.report.tables.table import TextRows


def format_error_rates(rows: list[dict[str, Any]]) -> TextRows:
    """Format the rows of the benchmark's JSON for people to read."""
    return [_format_row(row) for row in rows]


def _format_row(row: dict[str, Any]) -> dict[str, str]:
    return {
        "Classes": row["classes"],
        "Scored images": f"{row['images']:,}",
        "Seeds": row["seeds"],
        "False positives, equal networks": f"{row['false_with_equal_networks']:.1%}",
        "False positives, random labels": f"{row['false_with_random_labels']:.1%}",
        "Real gain": f"{row['real_gain']:+.2f}",
        "Found (power)": f"{row['power']:.1%}",
        "Denied": f"{row['real_gain_denied']:.1%}",
    }
