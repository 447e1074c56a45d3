"""Makes mutants from the records of the rules and the waits, so that a new one gets its own."""

from podfinalizer.core.preconditions import NO_PRECONDITIONS
from podfinalizer.core.rule import MayCost
from podfinalizer.core.rules import RULES
from podfinalizer.core.waits import WAITS
from tests.mutants.mutant import CORE, SIMULATION, UNIT, Mutant


def mutants():
    for wait in WAITS:
        set_field = _setter(CORE / f"waits/{wait.name}.py", "WAIT", wait.name)
        yield set_field("applies", "lambda *_: False", SIMULATION)
        for index in range(len(wait.blocks)):
            yield set_field("blocks", f"WAIT.blocks[:{index}] + WAIT.blocks[{index + 1}:]")
        if wait.depends_on.__name__ != "<lambda>":
            yield set_field("depends_on", "lambda *_: NO_PRECONDITIONS")
    for name, rule in RULES.items():
        set_field = _setter(CORE / "rules.py", f"RULES[{name!r}]", name)
        yield set_field("matches", "lambda *_: False")
        if rule.depends_on is not NO_PRECONDITIONS:
            yield set_field("depends_on", "NO_PRECONDITIONS")
        if rule.may_cost is MayCost.NOTHING and name != "no-workload":  # which has none to cost
            yield set_field("may_cost", "MayCost.WORKLOAD", SIMULATION)


def _setter(file, record, name):
    def set_field(field, value, tests=UNIT):
        change = f"import msgspec\nmsgspec.structs.force_setattr({record}, {field!r}, {value})\n"
        return Mutant(f"{name}.{field} = {value}", file, file.read_text() + change, tests)

    return set_field
