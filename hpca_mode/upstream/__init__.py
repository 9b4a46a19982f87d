"""The two reference codebases, or upstreams: their git checkouts, our patch files, and adapters for their networks."""
