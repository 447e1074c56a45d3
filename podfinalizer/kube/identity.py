"""Asks the server whose a token is, and what that user may do. Each function raises ApiError."""

from typing import Any

from msgspec import Struct

from podfinalizer.kube.api import Api, parse
from podfinalizer.kube.errors import ApiError

_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
_CAN_I = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_WHO_IS = "/apis/authentication.k8s.io/v1/tokenreviews"
_CAN_THEY = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
_WHILE_A_SCRAPE_WAITS = 3.0


class User(Struct):
    username: str = ""
    groups: list[str] = []
    uid: str = ""
    extra: dict[str, list[str]] = {}


class _Status(Struct, rename="camel"):
    user_info: User | None = None
    user: User | None = None
    authenticated: bool = False
    allowed: bool = False


class _Review(Struct):
    status: _Status


def who_am_i(api: Api) -> User:
    unnamed = User("a user that the server will not name")
    try:
        return _review(api, _WHO_AM_I, {}).user_info or unnamed
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        return unnamed


def can_i(api: Api, verb: str, group: str, resource: str, namespace: str, name: str = "") -> bool:
    asked = {
        "verb": verb,
        "group": group,
        "resource": resource,
        "namespace": namespace,
        "name": name,
    }
    return _review(api, _CAN_I, {"spec": {"resourceAttributes": asked}}).allowed


def user_of(api: Api, token: str) -> User | None:
    """Return the token's user, or None if the server does not accept the token."""
    try:
        status = _review(api, _WHO_IS, {"spec": {"token": token}}, timeout=_WHILE_A_SCRAPE_WAITS)
    except ApiError as error:
        # The token is in the request's body, which a proxy's error page may repeat in any form.
        raise ApiError(error.code, 'cannot create resource "tokenreviews"') from None
    return status.user if status.authenticated else None


def may_get(api: Api, user: User, url: str) -> bool:
    who = {"user": user.username, "groups": user.groups, "uid": user.uid, "extra": user.extra}
    spec = who | {"nonResourceAttributes": {"path": url, "verb": "get"}}
    return _review(api, _CAN_THEY, {"spec": spec}, timeout=_WHILE_A_SCRAPE_WAITS).allowed


def _review(api: Api, target: str, body: object, **options: Any) -> _Status:
    reply = api.request("create", target, body=body, changes_nothing=True, **options)
    return parse(reply, _Review).status
