"""Asks the server who we are."""

from msgspec import Struct

from podfinalizer.kube.api import Api, parse
from podfinalizer.kube.errors import ApiError

_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


class User(Struct):
    username: str = ""
    groups: list[str] = []


class _Status(Struct, rename="camel"):
    user_info: User


class _Review(Struct):
    status: _Status


def who_am_i(api: Api) -> User:
    """Raises ApiError."""
    try:
        return parse(api.request("create", _WHO_AM_I, body={}), _Review).status.user_info
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        return User("a user that the server will not name")
