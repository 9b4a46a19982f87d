"""The two reference codebases: their checkouts, their patches, and adapters that run their networks."""
