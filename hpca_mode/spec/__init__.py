"""Study files, resolved into settings. Torch is imported only to check the options of a rule."""
