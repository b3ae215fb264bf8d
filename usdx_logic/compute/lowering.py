"""Rewrite a kernel, and all that it calls, as the plain functions of numbers and arrays that both compilers accept.

Records (dataclasses) become one variable for each field, their methods become functions, and constants are
written out. The kernel is specialised on the classes of its arguments, which is how speed terms plug in.
"""

from __future__ import annotations

import ast
import builtins
import inspect
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, NamedTuple

from usdx_logic.compute.language import PRIMITIVES, larger, smaller

_STAND_INS: dict[Any, Any] = {min: smaller, max: larger}
_IN_LITERALS = ("float", "float64", "nan")
_OPERATORS = {ast.Add: "__add__", ast.Sub: "__sub__", ast.Mult: "__mul__"}


class Record(NamedTuple):
    """A record's class and its members: each a Record or a leaf. A leaf is an expression, or None in a layout."""

    kind: type
    members: tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Lowered:
    """A rewritten function. It takes only the `used` ones among the leaves of its arguments."""

    name: str
    used: tuple[int, ...]
    returns: Record | None


@cache
def lower(kernel: Callable[..., None], layouts: tuple[Record | None, ...]) -> tuple[Lowered, list[str]]:
    """The rewritten kernel, and the source of each function that it needs, its own last."""
    program = _Program()
    return program.add(kernel, layouts), program.sources


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Record):
        for _, member in value.members:
            yield from _leaves(member)
    else:
        yield value


def _variables(value: Any, name: str) -> Any:
    """The same structure, with a variable for each leaf."""
    if isinstance(value, Record):
        return Record(value.kind, tuple((key, _variables(member, f"{name}_{key}")) for key, member in value.members))
    return ast.Name(name)


def _layout(value: Any) -> Record | None:
    if isinstance(value, Record):
        return Record(value.kind, tuple((key, _layout(member)) for key, member in value.members))
    return None


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name), list(arguments), [])


def _assign(target: ast.expr, value: ast.expr) -> ast.stmt:
    return ast.Assign([target], value, lineno=0)


class _Program:
    def __init__(self) -> None:
        self.sources: list[str] = []
        self._functions: dict[Any, Lowered] = {}

    def add(self, function: Callable[..., Any], layouts: tuple[Record | None, ...]) -> Lowered:
        if (function, layouts) not in self._functions:
            definition: Any = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
            names = [argument.arg for argument in definition.args.args]
            values = [_variables(layout, name) for name, layout in zip(names, layouts, strict=True)]
            rewriter = _Rewriter(self, function, dict(zip(names, values, strict=True)))
            body = rewriter.block(definition.body[1:] if ast.get_docstring(definition) else definition.body)

            mentioned = {node.id for line in body for node in ast.walk(line) if isinstance(node, ast.Name)}
            parameters = [leaf.id for value in values for leaf in _leaves(value)]
            used = tuple(n for n, parameter in enumerate(parameters) if parameter in mentioned)
            name = f"{function.__name__.strip('_')}_{len(self.sources)}"
            text = textwrap.indent("\n".join(map(ast.unparse, body)), "    ")
            self.sources.append(f"def {name}({', '.join(parameters[n] for n in used)}):\n{text}\n")
            self._functions[function, layouts] = Lowered(name, used, rewriter.returns)
        return self._functions[function, layouts]


class _Rewriter(ast.NodeTransformer):
    """Rewrites one function's body. Visiting an expression gives an expression, or a Record of them."""

    def __init__(self, program: _Program, function: Callable[..., Any], parameters: dict[str, Any]) -> None:
        self.returns: Record | None = None
        self._program = program
        self._globals = {**vars(builtins), **function.__globals__}
        self._locals = {name: ast.Name(name) for name in function.__code__.co_varnames} | parameters
        self._lines: list[ast.stmt] = []
        self._temporaries = 0

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        outer, self._lines = self._lines, []
        for statement in statements:
            if rewritten := self.visit(statement):
                self._lines.append(rewritten)
        lines, self._lines = self._lines, outer
        return lines

    def visit_If(self, node: ast.If) -> ast.stmt:
        return ast.If(self.visit(node.test), self.block(node.body), self.block(node.orelse))

    def visit_For(self, node: ast.For) -> ast.stmt:
        return ast.For(node.target, self.visit(node.iter), self.block(node.body), [], lineno=0)

    def visit_While(self, node: ast.While) -> ast.stmt:
        raise NotImplementedError("Kernels loop with `for` and `break`, so that they always end.")

    def visit_Assign(self, node: Any) -> None:
        value, target = self.visit(node.value), node.targets[0]
        if isinstance(value, Record):
            if isinstance(self._locals[target.id], Record):  # the new fields may read the old ones
                value = self._store(value, self._temporary())
            self._locals[target.id] = self._store(value, target.id)
        elif isinstance(target, ast.Name):
            self._store(value, target.id)
        else:
            self._lines.append(_assign(self.visit(target), value))

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        value = node.value and self.visit(node.value)
        if isinstance(value, Record):
            self.returns = _layout(value)
            value = ast.Tuple(list(_leaves(value)))
        return ast.Return(value)

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if not isinstance(node.value, float):
            return node
        return _call("float", node if node.value == node.value else ast.Name("nan"))

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id in self._locals:
            return self._locals[node.id]
        constant = self._globals[node.id]
        if not isinstance(constant, int | float):
            raise TypeError(f"A kernel can read only numbers from its module, and {node.id} is not one.")
        return self.visit(ast.Constant(float(constant) if isinstance(constant, float) else constant))

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        return dict(self.visit(node.value).members)[node.attr]

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.visit(node.left), self.visit(node.right)
        if isinstance(left, Record):
            return self._invoke(getattr(left.kind, _OPERATORS[type(node.op)]), [left, right])
        return ast.BinOp(left, node.op, right)

    def visit_Call(self, node: Any) -> Any:
        if node.keywords:
            raise NotImplementedError("Calls in a kernel take no keyword arguments.")
        arguments = [self.visit(argument) for argument in node.args]
        if isinstance(node.func, ast.Attribute):
            owner = self.visit(node.func.value)
            return self._invoke(getattr(owner.kind, node.func.attr), [owner, *arguments])
        callee = self._globals[node.func.id]
        if callee in PRIMITIVES:
            return _call(callee.__name__, *arguments)
        if isinstance(callee, type):
            return Record(callee, tuple(zip((f.name for f in fields(callee)), arguments, strict=True)))
        return self._invoke(_STAND_INS.get(callee, callee), arguments)

    def _invoke(self, function: Callable[..., Any], arguments: list[Any]) -> Any:
        lowered = self._program.add(function, tuple(map(_layout, arguments)))
        leaves = [leaf for argument in arguments for leaf in _leaves(argument)]
        call = _call(lowered.name, *(leaves[n] for n in lowered.used))
        if lowered.returns is None:
            return call
        result = _variables(lowered.returns, self._temporary())
        self._lines.append(_assign(ast.Tuple(list(_leaves(result))), call))
        return result

    def _store(self, value: Any, name: str) -> Any:
        variables = _variables(value, name)
        for target, leaf in zip(_leaves(variables), _leaves(value), strict=True):
            # cupyx.jit would take a name that is given a literal for a constant.
            is_literal = all(node.id in _IN_LITERALS for node in ast.walk(leaf) if isinstance(node, ast.Name))
            self._lines.append(_assign(target, _call("variable", leaf) if is_literal else leaf))
        return variables

    def _temporary(self) -> str:
        self._temporaries += 1
        return f"t{self._temporaries}"
