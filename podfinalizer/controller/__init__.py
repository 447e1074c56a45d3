"""The running controller: from a change in the cache to a patch, and what it reports."""
