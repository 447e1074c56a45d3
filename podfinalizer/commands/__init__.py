"""What `--once`, `release`, `check` and `explain` do, apart from how they print it."""
