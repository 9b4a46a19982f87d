"""The registry of rules, learners and measures, and the loading of a user's code."""
