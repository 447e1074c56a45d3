"""The mutants that no test can notice, because they change no result. Each has its reason."""

EQUIVALENT = {}
