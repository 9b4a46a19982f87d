"""The tables of docs/settings.md, which are generated from the settings' schema."""

from hpca_mode.config.reference import KeyInfo, describe_keys
from tools.records import Records


def _describe(key: KeyInfo) -> str:
    sentences = [key.description]
    if key.choices:
        choices = ", ".join(f"`{choice}`" for choice in key.choices)
        sentences.append(f"Values: {choices}.")
    if key.shorthand:
        sentences.append(f"For all layers: `{key.shorthand}`.")
    return " ".join(sentences)


def settings(records: Records, *title: str) -> str:
    """Return the table of the keys under a title of `describe_keys`. Its cells are Markdown, so none is escaped."""
    keys = describe_keys()[" ".join(title)]
    has_defaults = any(key.default for key in keys)
    lines = ["| Key | Default | Meaning |", "|---|---|---|"] if has_defaults else ["| Key | Meaning |", "|---|---|"]
    for key in keys:
        default = [key.default] if has_defaults else []
        cells = [f"`{key.key}`", *default, _describe(key).replace("|", "\\|")]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n\n" + "\n".join(lines) + "\n\n"
