"""Asks the API server what it would make of an object, with its defaults and its webhooks."""

import json
from typing import Any

from podfinalizer.kube.api import Api, path
from podfinalizer.kube.errors import ApiError
from podfinalizer.kube.identity import can_i
from podfinalizer.kueue.manifests import DryRun, Manifest

_QUERY = {"dryRun": "All", "fieldValidation": "Strict"}  # kubectl is strict too
_GENERATED = 5  # the characters that the server adds to a generateName
_OF_THE_SERVER = ("resourceVersion", "uid", "managedFields")


def dry_run(api: Api, manifest: Manifest) -> DryRun:
    """Create nothing. Raise ApiError if the server gives no verdict."""
    resource = f"{manifest.kind.lower()}s"
    if not can_i(api, "create", manifest.api_group, resource, manifest.namespace):
        return DryRun(manifest.body, was_asked=False)
    group, _, version = manifest.api_version.rpartition("/")
    # Each part is quoted, since it comes from a file.
    root = path("/apis", "", group, version) if group else path("/api", "", version)
    target = path(root, manifest.namespace, resource)
    given = manifest.body.get("metadata") or {}
    metadata = {key: value for key, value in given.items() if key not in _OF_THE_SERVER}

    def create(its_metadata: dict[str, Any]) -> DryRun:
        body = manifest.body | {"metadata": its_metadata}
        return DryRun(json.loads(api.request("create", target, _QUERY, body, changes_nothing=True)))

    try:
        try:
            return create(metadata)
        except ApiError as error:
            if error.code != 409:
                raise
        # The name is taken. Another of the same length passes the same checks.
        prefix = manifest.name[:-_GENERATED] or manifest.name
        return create(metadata | {"name": "", "generateName": prefix})
    except ApiError as error:
        if error.code in (400, 403, 404, 422) or error.webhook:
            return DryRun(manifest.body, refusal=error.message)
        raise
