"""Statistics and reports, from run folders alone. Nothing here imports torch."""
