"""Whether a user's wrapper around a library's method can change what it does."""

import ast
import inspect
from textwrap import dedent
from types import FunctionType

from foldwise.utils.libraries import is_patch

_READERS = frozenset({"append", "debug", "id", "info", "len", "print", "repr", "shape", "str", "type"})


def only_observes(wrapper: object, name: str) -> bool:
    """Whether it just counts, times or logs the calls of the method `name`. In doubt the answer is no.

    Such a wrapper hands its arguments to the library's method as they came, and returns the result as it is.
    """
    if not isinstance(wrapper, FunctionType):
        return False
    try:
        definition = ast.parse(dedent(inspect.getsource(wrapper.__code__))).body[0]
    except (OSError, SyntaxError):  # it was typed at a prompt, or is a lambda within a longer statement
        return False
    if not isinstance(definition, ast.FunctionDef):
        return False
    nodes, calls = list(ast.walk(definition)), _forwarding_calls(wrapper, definition, name)
    assigned = [node.targets[0] for node in nodes if isinstance(node, ast.Assign) and ast.unparse(node.value) in calls]
    results = {ast.unparse(target) for target in assigned if isinstance(target, ast.Name)}
    returned = {ast.unparse(node.value) if node.value else "" for node in nodes if isinstance(node, ast.Return)}
    protected = results | {node.arg for node in nodes if isinstance(node, ast.arg)}
    # Whatever is assigned to, deleted, called or handed to an unknown function may be changed.
    touched = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)]
    touched += [node.func for node in nodes if isinstance(node, ast.Call)]
    touched += [part for node in nodes if _may_write(node, calls) for part in ast.walk(node)]
    changes_something = any(_variable_of(node) in protected for node in touched if node not in assigned)
    fails = any(isinstance(node, ast.Raise | ast.Assert) for node in nodes)
    return bool(returned) and returned <= calls | results and not changes_something and not fails


def _forwarding_calls(wrapper: FunctionType, definition: ast.FunctionDef, name: str) -> set[str]:
    """The source text of each call that would pass all arguments on to the library's method."""
    given = definition.args
    if given.defaults or given.kwonlyargs:
        return set()
    arguments = [each.arg for each in (*given.posonlyargs, *given.args)]
    arguments += [stars + each.arg for stars, each in (("*", given.vararg), ("**", given.kwarg)) if each]
    scope = inspect.getclosurevars(wrapper)
    return {
        f"{variable}({', '.join(arguments)})"
        for variable, value in {**scope.globals, **scope.nonlocals}.items()
        if getattr(value, "__name__", None) == name and not is_patch(value)
    }


def _may_write(node: ast.AST, forwarding_calls: set[str]) -> bool:
    """Whether this is a call that could change its arguments in place."""
    if not isinstance(node, ast.Call) or ast.unparse(node) in forwarding_calls:
        return False
    return ast.unparse(node.func).rpartition(".")[2] not in _READERS


def _variable_of(node: ast.AST) -> str | None:
    """`a` for `a.b[0].c`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None
