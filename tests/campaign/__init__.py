"""Seeded random lives of pod groups beside a real Kueue. CONTRIBUTING.md says how to run it."""
