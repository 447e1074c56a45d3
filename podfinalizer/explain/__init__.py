"""Says why a job is not running, and what to do. It is pure. Start with `report`."""
