"""Makes text from the cluster safe to keep and to show."""

import hashlib
import re

LONGEST_NAME = 253  # Kubernetes' own limit
_FRAGMENT = 8  # characters of a secret; fewer can match by chance
_TOKEN_LIKE = re.compile(rf"[-\w.~+/=]{{{_FRAGMENT},}}", re.ASCII)


def clipped(text: str, longest: int = LONGEST_NAME) -> str:
    """Cut a text that is too long. Different texts stay different, and none becomes a real name."""
    if len(text) <= longest:
        return text
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
    return f"{text[: longest - 21]}...[{digest}]"


def printable(text: str) -> str:
    """Escape whatever a terminal would act on, such as line breaks and direction marks."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def without_token(text: str, token: str) -> str:
    """Hide the token, and each piece of it, since whoever repeated it may have cut it short."""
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
