"""The typed settings, and the merging of presets, study files and flags into one `Settings` for each condition.

Read `settings.py` first. `study_file.py` reads a study, `overrides.py` puts every source of values in order, and
`resolve.py` turns that list into settings. Nothing in this package imports torch.
"""
