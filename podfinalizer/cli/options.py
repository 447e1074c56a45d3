"""The flags that commands share, and their types."""

import math
import re
import textwrap
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

import click

from podfinalizer.cli import environment, page
from podfinalizer.controller.settings import SPARE_WORKERS, Settings
from podfinalizer.core.policy import Policy, duration
from podfinalizer.core.rules import RULES
from podfinalizer.objects.versions import KUEUE_DEPLOYMENT

if TYPE_CHECKING:
    from podfinalizer.cli.spool import Spool
    from podfinalizer.explain.wording import Advice, Commands
    from podfinalizer.kube.api import Api
    from podfinalizer.kube.config import Target
    from podfinalizer.kueue.cluster import Cluster

F = TypeVar("F", bound=Callable[..., Any])

_RULE_LINES = textwrap.wrap(", ".join(RULES), 44, break_on_hyphens=False)
_LABEL = r"[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"


def rate(text: str) -> float:
    if not re.fullmatch(r"[0-9]+(\.[0-9]{1,3})?", text) or not math.isfinite(float(text)):
        raise ValueError(f"{text!r} is not a number of 0 or more")
    return float(text)


def address(text: str) -> tuple[str, int]:
    pattern = r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[-.\w]*)):(?P<port>[0-9]{1,5})"
    found = re.fullmatch(pattern, text, re.ASCII)
    if not found or int(found["port"]) > 65535:
        raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:9464 or :9464")
    return found["ipv6"] or found["host"], int(found["port"])


def _namespace(text: str) -> str:
    if not re.fullmatch(_LABEL, text):
        raise ValueError(f"{text!r} is not a namespace's name")
    return text


def _lease(text: str) -> tuple[str, str]:
    found = re.fullmatch(f"(?:(?P<namespace>{_LABEL})/)?(?P<name>{_LABEL})", text)
    if not found:
        raise ValueError(f"{text!r} is not NAME or NAMESPACE/NAME")
    return found["namespace"] or "", found["name"]


def _deployment(text: str) -> tuple[str, str]:
    found = re.fullmatch(rf"(?P<namespace>{_LABEL})/(?P<name>{_LABEL}(?:\.{_LABEL})*)", text)
    if not found:
        raise ValueError(f"{text!r} is not NAMESPACE/NAME")
    return found["namespace"], found["name"]


def _rule(text: str) -> str:
    if text not in RULES:
        raise ValueError(f"{text!r} is not one of {', '.join(RULES)}")
    return text


class _Parsed(click.ParamType):  # type: ignore[type-arg, unused-ignore]
    def __init__(self, parse: Callable[[str], object]) -> None:
        self.name = parse.__name__.lstrip("_")
        self._parse = parse

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)

    def split_envvar_value(self, rv: str) -> list[str]:
        return rv.replace(",", " ").split()


def flag(
    *names: str, parse: Callable[[str], object] | None = None, **rest: Any
) -> Callable[[F], F]:
    """Declare an option that is also read from PODFINALIZER_<FLAG>."""
    long = next(name for name in names if name.startswith("--"))
    variable = environment.PREFIX + long[2:].upper().replace("-", "_")
    environment.KNOWN.add(variable)
    if parse:
        rest["type"] = _Parsed(parse)
    rest.setdefault("cls", environment.Option)
    return click.option(*names, envvar=variable, show_default=True, **rest)


def _all_of(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _last(ctx: click.Context, param: click.Parameter, values: Sequence[object]) -> object:
    """Return the last value, as kubectl does, but warn that the others are dropped."""
    if len(set(values)) > 1 and not ctx.resilient_parsing:
        page.warn(f"{param.opts[-1]} is given {len(values)} times, and only the last counts")
    return values[-1] if values else None


def _target(*names: str, **rest: Any) -> Callable[[F], F]:
    return flag(*names, cls=environment.OneValue, multiple=True, callback=_last, **rest)


def target_flags(namespace_help: str) -> Callable[[F], F]:
    return _all_of(
        _target(
            "--kubeconfig",
            type=click.Path(exists=True, dir_okay=False),
            help="Default: $KUBECONFIG, else ~/.kube/config, else the pod's service account.",
        ),
        _target("--context", metavar="NAME", help="The kubeconfig's context to use."),
        flag(
            "-n", "--namespace", "namespaces", parse=_namespace, multiple=True, help=namespace_help
        ),
        flag(
            "--kueue-deployment",
            parse=_deployment,
            default="/".join(KUEUE_DEPLOYMENT),
            metavar="NAMESPACE/NAME",
            help="Kueue's Deployment, whose image shows Kueue's version.",
        ),
    )


cluster_flags = _all_of(
    target_flags("Repeats. Default: all namespaces."),
    flag(
        "--disable-rule",
        "disabled",
        parse=_rule,
        multiple=True,
        help="\n".join(["Switch a rule off. Repeats. The rules are:\n\n\b", *_RULE_LINES]),
    ),
    flag(
        "--abandoned-after",
        parse=duration,
        help="Release a group whose pods have all been gone this long. Default: never.",
    ),
)
lease_flag = _all_of(
    _target(
        "--lease",
        parse=_lease,
        default=["podfinalizer"],
        metavar="[NAMESPACE/]NAME",
        help="The Lease, by default in the pod's or the context's namespace.",
    )
)
election_flags = _all_of(
    flag("--leader-elect", is_flag=True, help="Act only while holding the Lease."), lease_flag
)


def with_settings(command: Callable[..., int | None]) -> Callable[..., int | None]:
    """Gather the flags that are settings into the command's first argument."""

    @wraps(command)
    def gathering(**flags: Any) -> int | None:
        environment.refuse_unknown(click.get_current_context().command)
        disabled = frozenset(flags.pop("disabled", ()))
        flags["policy"] = Policy(disabled, flags.pop("abandoned_after", None))
        flags["namespaces"] = tuple(dict.fromkeys(flags["namespaces"]))
        fields = {name: flags.pop(name) for name in Settings.__struct_fields__ if name in flags}
        return command(Settings(**fields), **flags)

    return gathering


def connect(
    settings: Settings, spool: "Spool | None" = None, target: "Target | None" = None
) -> "Api":
    """Connect to the cluster. This sets the log up first, since connecting can log a warning."""
    from podfinalizer.cli import logs
    from podfinalizer.kube import config
    from podfinalizer.kube.api import Api

    logs.configure(settings.log_format, settings.log_level, spool)
    # One for each worker and each watch, and one each for Events, the Lease and Kueue's version.
    connections = settings.workers + SPARE_WORKERS + 3 * max(len(settings.namespaces), 1) + 3
    try:
        api = Api(settings.kubeconfig, settings.context, connections, target)
    except config.ConfigError as error:
        raise click.UsageError(str(error)) from None
    api.retries_reads = True  # until a controller takes it over
    return api


def cluster_of(settings: Settings) -> "Cluster":
    from podfinalizer.kueue.cluster import Cluster

    return Cluster(connect(settings), kueue_deployment=settings.kueue_deployment)


def commands_for(
    settings: Settings, permitted: "Callable[[Advice], Advice] | None" = None
) -> "Commands":
    """Return what formats commands for the same cluster. With no `permitted`, it was a dump."""
    from podfinalizer.explain.wording import Commands

    chosen = {"--kubeconfig": settings.kubeconfig, "--context": settings.context}
    flags = tuple(f"{flag}={value}" for flag, value in chosen.items() if value)
    if permitted is None:
        return Commands(flags, from_files=True, kueue_deployment=settings.kueue_deployment)
    return Commands(flags, kueue_deployment=settings.kueue_deployment, permitted=permitted)


def warn_of_a_leader(api: "Api", settings: Settings, namespace: str) -> None:
    from podfinalizer.cli.logs import log
    from podfinalizer.kube.errors import ApiError, log_failure
    from podfinalizer.kube.lease import every_holder

    risk = "this acts under its own flags, and together they may release a last owner unseen"
    try:
        for holder in every_holder(api, *settings.lease):
            if not holder.covers or namespace in holder.covers:
                log.warning("a controller is at work too", cause=str(holder), cost=risk)
    except ApiError as error:
        if error.code != 403:  # few people may read Leases, and `check` says so
            log_failure("cannot tell whether another controller is at work", error)
