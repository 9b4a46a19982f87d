"""Images from anywhere, as one kind of `Dataset`. Only the named data sets need torch."""
