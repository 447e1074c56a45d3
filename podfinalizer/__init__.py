"""Removes Kueue's finalizer from pods that Kueue no longer needs.

The command line is the public interface. Every module of this package is internal.
"""

__version__ = "0.1.0"
