"""Says which lists of objects were read, or could not be read."""

ALL_NAMESPACES = ""

# Pairs of a resource and a namespace, such as ("pods", "ml") or ("pods", ALL_NAMESPACES).
Scopes = frozenset[tuple[str, str]]


def includes(scopes: Scopes, resource: str, namespace: str) -> bool:
    return (resource, namespace) in scopes or (resource, ALL_NAMESPACES) in scopes
