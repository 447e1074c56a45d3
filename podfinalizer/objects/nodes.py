"""A Node."""

from msgspec import Struct


class Node(Struct, frozen=True, gc=False):
    name: str
    ready: str = ""  # the status of the condition Ready; empty if there is no such Node
