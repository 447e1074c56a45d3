"""Works out whether a Workload could ever start, and what stops it now. Start at `fit`."""
