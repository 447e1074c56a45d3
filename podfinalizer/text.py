"""Makes text from the cluster safe to keep and to show."""

import hashlib
import re

LONGEST_NAME = 253  # Kubernetes' own limit
_FRAGMENT = 8  # characters of a secret; fewer can match by chance
_TOKEN_LIKE = re.compile(rf"[-\w.~+/=]{{{_FRAGMENT},}}", re.ASCII)


def clipped(text: str, longest: int = LONGEST_NAME) -> str:
    """Cuts what is too long. Texts that differ still do, and the result is no object's name."""
    if len(text) <= longest:
        return text
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
    return f"{text[: longest - 21]}...[{digest}]"


def printable(text: str) -> str:
    """Spells out whatever a terminal would act on: escapes, line breaks, direction marks."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def without_token(text: str, token: str) -> str:
    """Hides the token, and each piece of it, since whoever repeated it may have cut it short."""
    fragments = _fragments(token)

    def hide(word: re.Match[str]) -> str:
        return word[0] if fragments.isdisjoint(_fragments(word[0])) else "[token]"

    return _TOKEN_LIKE.sub(hide, text.replace(token, "[token]"))


def _fragments(text: str) -> set[str]:
    return {text[start : start + _FRAGMENT] for start in range(len(text) - _FRAGMENT + 1)}


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def age(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:.0f}s"
