"""The safe subset of Python that suites write in `where`, `when`, `expect`, `bits` and `$(...)`.

An expression is checked once and compiled to a function of its scope. It reaches nothing but that scope and the
functions below, and it is stopped before it can use much time or memory.
"""

import ast
import functools
import re
import reprlib
import signal
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

from orchestrator.model.errors import suggest

MAX_STEPS = 1_000_000
MAX_INTEGER_BITS = 4096
MAX_SEARCH_SECONDS = 1  # of CPU time, since `re` cannot count its steps

Scope = Mapping[str, Any]


class ExpressionError(ValueError):
    """The expression is not allowed, or has no value in this scope."""


class MissingName(ExpressionError):
    """The expression reads a name or a field that is not there. For a field, `present` has those that are."""

    def __init__(self, message: str, field: str = "", present: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.field, self.present = field, present


def _mean(values: Iterable[float]) -> float:
    values = list(values)
    return sum(values) / len(values)


_compiled = functools.lru_cache(maxsize=1 << 14)(re.compile)  # a suite may have more patterns than `re` remembers

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (len, min, max, abs, all, any, sorted, range)},
    "sum": lambda values: sum(values),  # with a start value it could join lists without limit
    "zip": lambda *columns: list(zip(*columns, strict=True)),
    "mean": _mean,
    "matches": lambda text, pattern: _compiled(pattern).search(text) is not None,
}
_CONSTANTS = {"true": True, "false": False, "null": None}
_GUARDED = {ast.Pow: "power", ast.Mult: "times", ast.Add: "plus", ast.LShift: "shift", ast.Mod: "modulo"}
_ALLOWED = (
    *(ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.Set, ast.Subscript, ast.Slice, ast.IfExp, ast.keyword),
    *(ast.BoolOp, ast.UnaryOp, ast.Compare, ast.boolop, ast.unaryop, ast.cmpop, ast.operator, ast.expr_context),
)
_SEQUENCES = (str, list, tuple)
_MAPS = (dict, Mapping)  # the first is much quicker to ask about
_CONTAINERS = (list, tuple, set, dict)
_LETTERS_PER_VALUE = 16
_COMPARISONS_PER_STEP = 100  # Python makes them without returning to the expression
_NODES_PER_STEP = 32  # of a loop's body
_TEXT_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|#[^\r\n]*""", re.DOTALL)


class _Guard:
    """Performs, for one evaluation, the operations whose cost the text of an expression does not bound."""

    steps = 0
    _sizes: dict[int, tuple[int, Any]] | None = None  # by id; each value is kept, so that its id stays its own

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise ExpressionError(f"it needs more than {MAX_STEPS:,} steps")

    def over(self, values: Any, steps_each: int = 1) -> Any:
        if hasattr(values, "__len__"):
            self.spend(len(values) * steps_each)
        return values

    def size(self, value: Any) -> int:
        """How many values it holds at any depth. A list that appears twice counts twice, but is measured once."""
        if isinstance(value, str):
            return 1 + len(value) // _LETTERS_PER_VALUE
        if not isinstance(value, _CONTAINERS):
            return len(value) if isinstance(value, range) else 1
        if self._sizes is None:
            self._sizes = {}
        if id(value) not in self._sizes:
            members = [*value, *value.values()] if isinstance(value, dict) else value
            self._sizes[id(value)] = max(sum(map(self.size, members)), 1), value
        return self._sizes[id(value)][0]

    def made(self, value: Any) -> Any:
        if self.size(self.compared(value)) > MAX_STEPS:
            raise ExpressionError(f"a list or map in it grows past {MAX_STEPS:,} values")
        return value

    def compared(self, value: Any) -> Any:
        self.spend(self.size(value) // _COMPARISONS_PER_STEP)
        return value

    def searched(self, values: Any) -> Any:
        return values if isinstance(values, dict | set) else self.compared(values)

    def call(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        if name in ("min", "max", "sorted"):
            for argument in arguments:
                self.compared(argument)
        return self.over(FUNCTIONS[name](*map(self.over, arguments), **keywords))

    def plus(self, a: Any, b: Any) -> Any:
        if isinstance(a, str):
            return self.over(a) + self.over(b)
        return self.made(self.over(a) + self.over(b)) if isinstance(a, _SEQUENCES) else a + b

    def times(self, a: Any, b: Any) -> Any:
        if isinstance(a, _SEQUENCES) or isinstance(b, _SEQUENCES):
            sequence, count = (a, b) if isinstance(a, _SEQUENCES) else (b, a)
            self.spend(len(sequence) * max(count, 0))
            return self.made(a * b)
        if type(a) is type(b) is int:
            self._allow_bits(a.bit_length() + b.bit_length())
        return a * b

    def power(self, a: Any, b: Any) -> Any:
        if isinstance(a, int) and isinstance(b, int) and abs(a) > 1:
            self._allow_bits((a.bit_length() - 1) * b)
        return a**b

    def shift(self, a: Any, b: Any) -> Any:
        if isinstance(b, int):
            self._allow_bits(b + a.bit_length() - 1 if isinstance(a, int) else b)
        return a << b

    def modulo(self, a: Any, b: Any) -> Any:
        if isinstance(a, str):
            raise ExpressionError("% needs numbers")
        return a % b

    @staticmethod
    def field(owner: Any, name: str) -> Any:
        if not isinstance(owner, _MAPS):
            raise MissingName(f"{reprlib.repr(owner)} has no field '{name}'", name)
        if name not in owner:
            raise MissingName(f"there is no field '{name}'{suggest(name, map(str, owner))}", name, owner)
        return owner[name]

    @staticmethod
    def _allow_bits(bits: int) -> None:
        if bits > MAX_INTEGER_BITS:
            raise ExpressionError(f"a number in it grows past {MAX_INTEGER_BITS} bits")


def _guarded(method: str, *arguments: ast.expr, keywords: Iterable[ast.keyword] = ()) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name("_guard", ast.Load()), method, ast.Load()), list(arguments), list(keywords))


class _Rewriter(ast.NodeTransformer):
    """Refuses what is outside the subset, and routes names through the scope and risky work through the guard."""

    def __init__(self, integer_hook: bool) -> None:
        self.names: set[str] = set()
        self.functions: set[str] = set()
        self._loop_names: set[str] = set()
        self._loops = 0  # around the present node
        self._integer_hook = integer_hook

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, _ALLOWED):
            raise ExpressionError(f"'{ast.unparse(node)}' is not allowed in an expression")
        return super().generic_visit(node)

    def _charged(self, method: str, operand: ast.expr) -> ast.expr:
        """Only in a loop can an expression go through a large value more often than its text says."""
        visited: ast.expr = self.visit(operand)
        return _guarded(method, visited) if self._loops else visited

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if isinstance(node.value, bytes):
            raise ExpressionError(f"{ast.unparse(node)} is not allowed in an expression; leave out the b")
        if self._integer_hook and type(node.value) is int:
            return ast.Call(ast.Name("_integer", ast.Load()), [node], [])
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._loop_names:
            return ast.Name(f"loop_{node.id}", node.ctx)
        if node.id in _CONSTANTS:
            return ast.Constant(_CONSTANTS[node.id])
        self.names.add(node.id)
        return ast.Subscript(ast.Name("_scope", ast.Load()), ast.Constant(node.id), ast.Load())

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if node.attr.startswith("_"):
            raise ExpressionError(f"'.{node.attr}' is not allowed: a dot only reads a field of a map")
        return _guarded("field", self.visit(node.value), ast.Constant(node.attr))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if method := _GUARDED.get(type(node.op)):
            return _guarded(method, self.visit(node.left), self.visit(node.right))
        return ast.BinOp(self._charged("compared", node.left), node.op, self._charged("compared", node.right))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        others = [
            self._charged("searched" if isinstance(sign, ast.In | ast.NotIn) else "compared", operand)
            for sign, operand in zip(node.ops, node.comparators, strict=True)
        ]
        return ast.Compare(self._charged("compared", node.left), node.ops, others)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        owner, index = self.visit(node.value), node.slice
        if isinstance(index, ast.Constant) and isinstance(index.value, str):
            return _guarded("field", owner, index)
        if isinstance(index, ast.Slice):
            return _guarded("over", ast.Subscript(owner, self.visit(index), ast.Load()))
        return ast.Subscript(owner, self._charged("compared", index), ast.Load())

    def visit_List(self, node: ast.List | ast.Tuple | ast.Set | ast.Dict) -> ast.AST:
        members = [member for member in ast.iter_child_nodes(node) if isinstance(member, ast.expr)]
        is_flat = all(isinstance(member, ast.Constant | ast.Compare) for member in members)
        is_target = isinstance(node, ast.Tuple) and isinstance(node.ctx, ast.Store)
        self.generic_visit(node)
        return node if is_flat or is_target else _guarded("made", node)

    visit_Tuple = visit_Set = visit_Dict = visit_List

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = ast.unparse(node.func)
        if name not in FUNCTIONS:
            raise ExpressionError(f"unknown function '{name}'{suggest(name, FUNCTIONS)}")
        self.functions.add(name)
        return _guarded(
            "call", ast.Constant(name), *map(self.visit, node.args), keywords=map(self.visit, node.keywords)
        )

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        outer = self._loop_names
        body = [node.elt, *(test for loop in node.generators for test in loop.ifs), *node.generators[1:]]
        steps_each = 1 + sum(isinstance(part, ast.expr) for each in body for part in ast.walk(each)) // _NODES_PER_STEP
        for loop in node.generators:
            loop.iter = _guarded("over", self.visit(loop.iter), ast.Constant(steps_each))
            parts = list(ast.walk(loop.target))
            if loop.is_async or not all(isinstance(part, ast.Name | ast.Tuple | ast.Store) for part in parts):
                raise ExpressionError(f"a loop cannot assign to '{ast.unparse(loop.target)}'")
            self._loop_names = self._loop_names | {part.id for part in parts if isinstance(part, ast.Name)}
            self._loops += 1
            loop.target = self.visit(loop.target)
            loop.ifs = [self.visit(test) for test in loop.ifs]
        rewritten = ast.ListComp(self.visit(node.elt), node.generators)
        self._loop_names = outer
        self._loops -= len(node.generators)
        return _guarded("made", rewritten)

    visit_GeneratorExp = visit_ListComp


def _on_one_line(source: str) -> str:
    """Without its comments, each of which ends with its line."""
    if "#" in source:
        source = _TEXT_OR_COMMENT.sub(lambda found: found[1] or "", source)
    return source.strip().replace("\r", " ").replace("\n", " ")


@functools.cache
def _handle_search_timer() -> None:
    """Once for the process, since setting a handler takes longer than most searches."""

    def stop(number: int, frame: object) -> NoReturn:
        raise ExpressionError(f"its regular expressions need more than {MAX_SEARCH_SECONDS} s; simplify their repeats")

    signal.signal(signal.SIGVTALRM, stop)


def _timed(function: Callable[[Scope, _Guard], Any], scope: Scope, guard: _Guard) -> Any:
    """Only a signal can stop `re`, and only the main thread gets signals."""
    if threading.current_thread() is not threading.main_thread():
        return function(scope, guard)
    _handle_search_timer()
    signal.setitimer(signal.ITIMER_VIRTUAL, MAX_SEARCH_SECONDS)
    try:
        return function(scope, guard)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _parse(source: str) -> ast.expr:
    try:
        return ast.parse(source, mode="eval").body
    except SyntaxError as error:
        if sum(map(source.count, "([{")) != sum(map(source.count, ")]}")):
            hint = "its brackets do not match. If YAML split it at a comma, put the whole expression in quotes"
        elif "$" in source:
            hint = "inside an expression, write names without $"
        elif re.search(r"[^=!<>]=[^=]", source):
            hint = "compare with ==, not ="
        elif re.search(r"&&|\|\|", source):
            hint = "write 'and' and 'or'"
        else:
            hint = error.msg
        raise ExpressionError(f"'{source}' is not an expression: {hint}") from None


class Expression:
    """A checked expression. `integer` converts its integer literals, for arithmetic in another number type."""

    def __init__(self, source: str, integer: Callable[[int], Any] | None = None) -> None:
        self.source = source = _on_one_line(source)
        rewriter = _Rewriter(integer is not None)
        function = ast.parse("lambda _scope, _guard: 0", mode="eval")
        assert isinstance(function.body, ast.Lambda)
        try:
            function.body.body = rewriter.visit(_parse(source))
            code = compile(ast.fix_missing_locations(function), "<expression>", "eval")
        except (RecursionError, MemoryError, SyntaxError):
            raise ExpressionError(f"{reprlib.repr(source)} is too complex to be an expression") from None
        self._function = eval(code, {"__builtins__": {}, "_integer": integer})
        if "matches" in rewriter.functions:
            self._function = functools.partial(_timed, self._function)
        self.names = frozenset(rewriter.names)

    def __call__(self, scope: Scope) -> Any:
        try:
            return self._function(scope, _Guard())
        except MissingName as error:
            raise MissingName(f"cannot evaluate '{self.source}': {error}", error.field, error.present) from None
        except KeyError as error:
            raise MissingName(f"cannot evaluate '{self.source}': there is no {error}") from None
        except Exception as error:
            raise ExpressionError(f"cannot evaluate '{self.source}': {error}") from None

    def holds(self, scope: Scope) -> bool:
        value = self(scope)
        if isinstance(value, str | list | tuple | dict | set | range):  # these would count as true whatever they held
            raise ExpressionError(f"'{self.source}' gives {reprlib.repr(value)}, not true or false")
        return bool(value)

    def tree(self) -> ast.expr:
        return _parse(self.source)

    def terms(self, scope: Scope) -> dict[str, Any]:
        """The values that the expression reads, by their text, to show why it is false."""
        found: dict[str, Any] = {}
        pending: list[ast.AST] = [self.tree()]
        while pending:
            node = pending.pop(0)
            if isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
                try:
                    value = expression(ast.unparse(node))(scope)
                except ExpressionError:
                    value = None  # a loop variable, or a branch that was never reached
                if value is not None:
                    found[ast.unparse(node)] = value
                    if not isinstance(node, ast.Call):
                        continue
            pending += ast.iter_child_nodes(node)
        return {text: value for text, value in found.items() if text not in ("us", "ms", *_CONSTANTS)}


@functools.lru_cache(maxsize=4096)
def expression(source: str) -> Expression:
    return Expression(source)
