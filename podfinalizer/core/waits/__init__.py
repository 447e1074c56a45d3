"""The waits: who should move before a pod is released. docs/rules.md has the prose.

Each wait is one record, in a module of its own. `core/timers.py` times them all in one way.
"""

from podfinalizer.core.waits import kubelet, kueue, readmission, replacement

WAITS = (kubelet.WAIT, replacement.WAIT, readmission.WAIT, kueue.WAIT)
