"""The builtin networks. They know rules, and nothing of studies."""
