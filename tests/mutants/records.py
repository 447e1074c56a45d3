"""Makes mutants from the records of the rules and the waits, so that a new one gets its own."""

import ast
import inspect
from pathlib import Path

from podfinalizer.core.preconditions import NO_PRECONDITIONS
from podfinalizer.core.rule import MayCost
from podfinalizer.core.rules import RULES
from podfinalizer.core.waits import WAITS

UNIT = "tests/unit/core tests/unit/controller/test_reconcile.py tests/unit/cli/test_cases.py"


def mutants():
    """Each is the tests that must notice, a file, what is broken, and the file's new text."""
    for number, wait in enumerate(WAITS):
        set_field = _setter("core/waits.py", f"WAITS[{number}]", wait.name)
        yield set_field("applies", "lambda *_: False", "tests/simulation")
        for at in range(len(wait.blocks)):
            rest = f"WAITS[{number}].blocks[:{at}] + WAITS[{number}].blocks[{at + 1}:]"
            yield set_field("blocks", rest)
        if wait.rests_on.__name__ != "<lambda>":
            yield set_field("rests_on", "lambda *_: NO_PRECONDITIONS")
        yield from _without_a_condition("core/waits.py", wait.applies, *wait.blocks, wait.rests_on)
    for name, rule in RULES.items():
        set_field = _setter("core/rules.py", f"RULES[{name!r}]", name)
        yield set_field("matches", "lambda *_: False")
        if rule.rests_on is not NO_PRECONDITIONS:
            yield set_field("rests_on", "NO_PRECONDITIONS")
        if rule.may_cost is MayCost.NOTHING and name != "no-workload":  # which has none to cost
            yield set_field("may_cost", "MayCost.WORKLOAD", "tests/simulation")
        yield from _without_a_condition("core/rules.py", rule.matches)


def _source(file):
    return (Path(inspect.getfile(MayCost)).parents[1] / file).read_text()


def _setter(file, record, name):
    def set_field(field, value, tests=UNIT):
        change = f"import msgspec\nmsgspec.structs.force_setattr({record}, {field!r}, {value})\n"
        return tests, file, f"{name}.{field} = {value}", _source(file) + change

    return set_field


def _without_a_condition(file, *functions):
    """Leaves out each operand of each `and` and `or` in turn, but those that only test for None."""
    names, count = {function.__name__ for function in functions}, len(_operands(file)[1])
    for at in range(count):
        tree, operands = _operands(file)
        function, operation, operand = operands[at]
        text = ast.unparse(operand)
        changes_nothing = text in ("0", "0.0")  # which False equals
        tests_for_none = text.endswith(("None", "workload", "controller"))
        if function in names and not (changes_nothing or tests_for_none):
            operation.values[operation.values.index(operand)] = ast.Constant(
                isinstance(operation.op, ast.And)
            )
            yield UNIT, file, f"{function} without {text}", ast.unparse(tree)


def _operands(file):
    tree = ast.parse(_source(file))
    return tree, [
        (function.name, node, operand)
        for function in tree.body
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.BoolOp)
        for operand in node.values
    ]
