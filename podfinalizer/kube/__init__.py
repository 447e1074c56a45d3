"""Talking to Kubernetes. Only `cluster` and `decode` know of Kueue."""
