"""API access, watches, a store, a work queue and a Lease. It knows nothing of Kueue."""
