"""The conversion of what earlier releases stored into the current formats, one format at a time.

The behaviour of every function here is frozen. They take plain values such as dictionaries and paths, and use none of
the package's settings, so that a change to a default cannot change what an old file means. A new format adds a
function, and edits none.
"""
