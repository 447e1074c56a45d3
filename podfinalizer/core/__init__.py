"""The model, the rules and what follows from them. No I/O, no clock and no thread."""
