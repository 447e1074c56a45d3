"""From a change to a patch. Start with `reconcile`."""
