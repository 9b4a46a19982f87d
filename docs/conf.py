"""Sphinx's configuration. `make docs` builds the site from the Markdown files where they lie in the repository."""

from importlib.metadata import version as installed_version

project = "hpca-mode"
release = installed_version("hpca-mode")
html_title = f"{project} {release}"

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx.ext.viewcode", "sphinx_copybutton"]

# The source folder is the repository's root, so that a relative link works on the site as it does on GitHub.
root_doc = "docs/index"
include_patterns = [
    "docs/**",
    "examples/*.ipynb",
    "results/*.md",
    "results/*/README.md",
    "CHANGELOG.md",
]
exclude_patterns = ["docs/site", "**/.ipynb_checkpoints"]

myst_heading_anchors = 3
myst_enable_extensions = ["html_image"]

# Each notebook runs in a temporary folder, and an error in one fails the build.
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 900
nb_merge_streams = True
nb_output_stderr = "remove"

default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True

html_theme = "furo"
html_show_copyright = False
html_static_path = ["site/static"]
html_css_files = ["tables.css"]
html_extra_path = ["site/index.html"]
copybutton_exclude = ".linenos, .gp, .go"
