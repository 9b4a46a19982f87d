"""Planning a run, its folder, and launching its trials."""
