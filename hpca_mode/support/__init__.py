"""Plumbing that every stage shares: files, progress, random streams, devices and memory."""
