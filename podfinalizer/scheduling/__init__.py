"""A simulation of Kueue's scheduler: could a Workload ever start, and what stops it now?

It is pure, and knows no diagnosis. Start with `fit`, and then read `forecast`.
"""
