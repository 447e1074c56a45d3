"""Metrics, Events, health and their server, fed by what the workers report and by the cache."""
