"""The conversion of what earlier releases stored into the current formats, one format at a time.

The behaviour of every function here is frozen. They work on plain dictionaries and import nothing from the rest of the
package, so that a change to a default cannot change what an old file means. A new format adds a function, and edits
none.
"""
