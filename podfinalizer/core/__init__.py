"""What a release depends on: the rules, the waits, the policy and the preconditions.

Nothing here has I/O, a clock or a thread. Start with `rules`.
"""
