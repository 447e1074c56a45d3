"""Makes mutants of each condition in the rules, the waits, and the helpers that they call."""

import ast

from tests.mutants.mutant import CORE, UNIT, Mutant

FILES = [
    *(CORE / f"{name}.py" for name in ("rules", "rule", "reclaim", "surplus", "unretriable")),
    *(CORE / f"{name}.py" for name in ("state", "roles", "policy", "last_owner")),
    *sorted(CORE.glob("waits/*.py")),
]


def mutants():
    for file in FILES:
        source = file.read_text()
        for index, (function, condition, value) in enumerate(_conditions(ast.parse(source))):
            what = f"{file.stem}.{function}: {ast.unparse(condition)} is {value}"
            yield Mutant(what, file, _broken(source, index), UNIT)


def _broken(source, index):
    tree = ast.parse(source)
    _, condition, value = list(_conditions(tree))[index]

    class Replace(ast.NodeTransformer):
        def visit(self, node):
            return ast.Constant(value) if node is condition else self.generic_visit(node)

    return ast.unparse(Replace().visit(tree))


def _conditions(tree):
    """Yield the name of a function, a condition in it, and a constant to put in its place.

    An operand of `and` or `or` is left out. Any other test is made true, and then false.
    """
    for function in _functions(tree):
        for node in ast.walk(function):
            if isinstance(node, ast.BoolOp):
                for operand in node.values:
                    if not isinstance(operand, ast.Constant | ast.BoolOp):
                        yield function.name, operand, isinstance(node.op, ast.And)
            for test in _tests_of(node):
                if not isinstance(test, ast.BoolOp):
                    yield function.name, test, True
                    yield function.name, test, False


def _functions(tree):
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            yield node
        elif isinstance(node, ast.ClassDef):
            yield from _functions(node)


def _tests_of(node):
    if isinstance(node, ast.If | ast.IfExp):
        return [node.test]
    if isinstance(node, ast.comprehension):
        return node.ifs
    if isinstance(node, ast.Return) and isinstance(node.value, ast.Compare):
        return [node.value]
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("any", "all"):
        [argument] = node.args
        return [argument.elt] if isinstance(argument, ast.GeneratorExp) else []
    return []
