"""Reads the text of a dump or a manifest, in any encoding that a shell or an editor saves."""

import json
import os
import re
from typing import IO

import yaml

_CHUNK = 1 << 24


class FileError(Exception):
    """The file cannot be used. The message says why, but does not name it."""


def text_of(file: IO[bytes], limit: int, how_to_save: str, how_to_shrink: str) -> str:
    data = bytearray()
    too_large = os.fstat(file.fileno()).st_size > limit  # a pipe has no size, and must be read
    while not too_large:
        chunk = file.read(_CHUNK)
        if not chunk:
            break
        # No object is this long, so an endless stream of anything else ends here.
        if len(chunk) == _CHUNK and not re.search(rb"m\0?e\0?t\0?a\0?d\0?a\0?t\0?a", chunk):
            raise FileError(f"it has {_CHUNK >> 20} MiB with no Kubernetes object; {how_to_save}")
        data += chunk
        too_large = len(data) > limit
    if too_large:
        size = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
        raise FileError(f"it is over the limit of {size}; {how_to_shrink}")
    try:
        # Files that were joined have a byte order mark each.
        return data.decode(json.detect_encoding(bytes(data[:4]))).replace("\ufeff", "")
    except UnicodeDecodeError as error:
        cause = "not UTF-8 or UTF-16 text; if it is compressed, as by gzip, unpack it first"
        raise FileError(
            f"it is {'cut short' if error.end >= len(error.object) else cause} ({error})"
        ) from None


def yaml_problem(error: yaml.YAMLError, text: str) -> str:
    if not (isinstance(error, yaml.MarkedYAMLError) and error.problem_mark):
        return f"it is not valid YAML: {str(error).splitlines()[0]}"
    at_the_end = error.problem_mark.line >= text.count("\n")
    cause = "cut short" if at_the_end else "not valid YAML"
    return f"it is {cause}: line {error.problem_mark.line + 1}: {error.problem}"
