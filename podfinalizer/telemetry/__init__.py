"""What the running controller tells the world: logs, metrics, Events and health."""
