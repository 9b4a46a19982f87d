"""Who supplies the network: our own modules, or the patched upstreams. Only this package knows upstream code."""
