"""How a command ends early. The command line prints the message, and picks the exit status."""


class BadInput(Exception):
    """What was typed, or a file that was named, is wrong."""


class Failed(Exception):
    """The cluster did not give what was needed."""
