"""Study files → conditions with resolved settings. Nothing here imports torch."""
