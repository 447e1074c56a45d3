"""Works out what `explain` says. Printing it is the command line's job."""
