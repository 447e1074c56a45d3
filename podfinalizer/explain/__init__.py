"""Works out why a group is not running, and what to do. Pure, for any source of groups."""
