"""Makes text from the cluster safe to show."""


def printable(text: str) -> str:
    """Spells out whatever a terminal would act on: escapes, line breaks, direction marks."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
