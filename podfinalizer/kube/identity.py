"""Asks the server who we are, and what we may do."""

from msgspec import Struct

from podfinalizer.kube.api import Api, parse
from podfinalizer.kube.errors import ApiError

_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
_CAN_I = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class User(Struct):
    username: str = ""
    groups: list[str] = []


class _Status(Struct, rename="camel"):
    user_info: User | None = None
    allowed: bool = False


class _Review(Struct):
    status: _Status


def who_am_i(api: Api) -> User:
    """Raises ApiError."""
    unnamed = User("a user that the server will not name")
    try:
        return _review(api, _WHO_AM_I, {}).user_info or unnamed
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        return unnamed


def can_i(api: Api, verb: str, group: str, resource: str, namespace: str, name: str = "") -> bool:
    """Raises ApiError."""
    asked = dict(verb=verb, group=group, resource=resource, namespace=namespace, name=name)  # noqa: C408
    return _review(api, _CAN_I, {"spec": {"resourceAttributes": asked}}).allowed


def _review(api: Api, target: str, body: object) -> _Status:
    return parse(api.request("create", target, body=body, changes_nothing=True), _Review).status
