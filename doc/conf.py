"""Build the manual with: sphinx-build -W doc doc/_build"""

import skcde

project = "skcde"
author = "The skcde developers"
copyright = author
release = skcde.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "code"

html_theme = "furo"
html_title = f"skcde {release}"
html_show_sourcelink = False

autodoc_typehints = "none"  # The docstrings give types, with shapes.
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": r"(^|[\\/])(?!plot_)[^\\/]*\.py$",
    "within_subsection_order": "FileNameSortKey",
    "capture_repr": (),
    "download_all_examples": False,
    "write_computation_times": False,
    "abort_on_example_error": True,
}


def skip_plumbing(app, what, name, member, skip, options):
    """Leave out the methods that every scikit-learn estimator has."""
    is_theirs = str(getattr(member, "__module__", "")).startswith("sklearn")
    is_plumbing = name.endswith(("_request", "_routing", "et_params"))
    return is_plumbing or (name == "score" and is_theirs) or None


def setup(app):
    app.connect("autodoc-skip-member", skip_plumbing)
