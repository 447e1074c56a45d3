"""The files of tests/cases, with their right answers."""

import re

import yaml

from tests.support.command import ROOT

CASES = sorted((ROOT / "tests/cases").glob("*.yaml"))


def case(name):
    return ROOT / "tests/cases" / f"{name}.yaml"


def items(path):
    return yaml.safe_load(path.read_text())["items"]


def flags(path):
    return " ".join(re.findall(r"^# flags: (.*)", path.read_text(), re.MULTILINE)).split()


def answers(path):
    notes = {i["metadata"]["name"]: i["metadata"].get("annotations", {}) for i in items(path)}
    key = "example.com/expect"
    return {name: note[key] for name, note in notes.items() if key in note}


def given(explained):
    """The same form, from `explain -o json`."""
    return {pod["name"]: f"{pod['action']} {pod['reason']}" for pod in explained["pods"]}
