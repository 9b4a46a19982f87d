"""Learning rules as pure functions of tensors. They import nothing else of ours.

P is N×D (patches), U and Z are N×O (response and learning activity), W is O×D. Leading dimensions,
where present, index independent groups of units.
"""
