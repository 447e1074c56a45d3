"""The PODFINALIZER_* variables. A misspelt variable is refused, since it may be a safeguard."""

import difflib
import os
import re
from typing import Any

import click
from click.core import ParameterSource

PREFIX = "PODFINALIZER_"
KNOWN: set[str] = set()  # filled as the flags are declared

# What the kubelet sets for a Service whose name starts with ours.
_OF_A_SERVICE = re.compile(r".*_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_(TCP|UDP|SCTP)\w*)?)")


class Option(click.Option):
    def process_value(self, ctx: click.Context, value: Any) -> Any:
        is_overridden = ctx.get_parameter_source(self.name or "") is ParameterSource.COMMANDLINE
        text = None if is_overridden else self.resolve_envvar_value(ctx)
        if text and not text.replace(",", " ").strip():
            problem = f"{self.envvar} is {text!r}, which says nothing: give it a value, or unset it"
            raise click.UsageError(problem)
        return super().process_value(ctx, value)


class OneValue(Option):
    """An option with one value. It collects repeats only so that they can be warned of."""

    def value_from_envvar(self, ctx: click.Context) -> Any:
        value = self.resolve_envvar_value(ctx)
        return [value] if value else None


def refuse_unknown(command: click.Command) -> None:
    """Refuse a variable that looks like ours and is not. It may be meant to hold us back."""
    for name in sorted(os.environ):
        if not name.upper().startswith(PREFIX) or name in KNOWN or _OF_A_SERVICE.fullmatch(name):
            continue
        flag = f"--{name[len(PREFIX) :].lower().replace('_', '-')}"
        nearest = difflib.get_close_matches(name.upper(), KNOWN, n=1, cutoff=0)[0]
        is_flag = name.isupper() and any(flag in param.opts for param in command.params)
        cure = f"{flag} has no variable" if is_flag else f"try {nearest}"
        raise click.UsageError(f"the variable {name} is unknown; {cure}")
