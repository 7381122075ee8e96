"""A case's `expect`."""

import ast
import contextlib
import functools
import math
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from orchestrator.expression import ExpressionError, Scope, expression
from orchestrator.model.errors import SetupError

COSTS = ("cycles", "seconds")  # the entries of a result that say what a run cost
# A kernel may call such figures what it likes, so the words in a name have to tell.
_WORDS_OF_COST = re.compile(
    r"(cycle|tick|clock|clk|time|timer|timing|runtime|walltime|duration|(milli|micro|nano)?second|[mun]?sec)s?"
    r"|latency|latencies|elapsed|wall|ms|us|ns|throughput|bandwidth|speed|speedup|fps|[kmgt]?flops?|[gt]ops|[kmgt]bp?s"
    r"|utili[sz]ation|occupancy|memory|bytes|watts|joules"
)


def reads_result(sources: Iterable[str]) -> bool:
    """Whether any of them reads a figure that the kernel gave, which times and the number of results are not."""
    return any(
        expression(source).names & {"result", "results"}
        and re.search(r"(?<![\w.])results?\b", re.sub(r"\blen\(\s*results\s*\)", "", source))
        for source in sources
    )


def reads_values(sources: Iterable[str]) -> bool:
    """Whether any of them reads such a figure, other than the cost of the run."""
    return any(map(_reads_a_value, sources))


@functools.lru_cache(1024)
def _reads_a_value(source: str) -> bool:
    paths = _paths(expression(source).tree(), {"result": "", "results": ""})
    words = (re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", path) for path in paths)
    return reads_result([source]) and not all(any(_WORDS_OF_COST.fullmatch(x.lower()) for x in each) for each in words)


def _paths(node: ast.AST, roots: Mapping[str, str]) -> Iterator[str]:
    """What a node reads below the `roots`, as `.layers.cycles`. A loop's variable stands for what it runs over."""
    if (path := _path(node, roots)) is not None:
        yield path
    elif isinstance(node, ast.ListComp | ast.GeneratorExp):
        for loop in node.generators:
            if (over := next(_paths(loop.iter, roots), None)) is not None:
                roots = {**roots, **{x.id: over for x in ast.walk(loop.target) if isinstance(x, ast.Name)}}
        for part in (node.elt, *(condition for loop in node.generators for condition in loop.ifs)):
            yield from _paths(part, roots)
    elif ast.unparse(node) != "len(results)":
        for child in ast.iter_child_nodes(node):
            yield from _paths(child, roots)


def _path(node: ast.AST, roots: Mapping[str, str]) -> str | None:
    if isinstance(node, ast.Attribute | ast.Subscript) and (parent := _path(node.value, roots)) is not None:
        return f"{parent}.{node.attr if isinstance(node, ast.Attribute) else ast.unparse(node.slice)}"
    return roots.get(node.id) if isinstance(node, ast.Name) else None


def reads_entry(sources: Iterable[str], name: str) -> bool:
    """Whether any of them reads this entry of the kernel's result."""
    return reads_result(source for source in sources if all(_has_field(source, part) for part in name.split(".")))


def reads_reference(sources: Iterable[str], *path: str) -> bool:
    """Whether any of them reads this part of `reference`, such as `"result", "loss"`."""
    spelled_out = r"\W+".join(["reference", *map(re.escape, path)]) + r"\b"
    # A computed key, as in reference.result[key], can only be one that the expression quotes.
    computed = r"\W+".join(["reference", *map(re.escape, path[:-1])]) + r"\W*\[\s*[A-Za-z_]"
    return any(
        "reference" in expression(source).names
        and (re.search(spelled_out, source) or (re.search(computed, source) and _is_quoted(source, path[-1])))
        for source in sources
    )


def _has_field(source: str, name: str) -> bool:
    return bool(re.search(rf"[.\[]\s*{re.escape(name)}\b", source)) or _is_quoted(source, name)


def _is_quoted(source: str, name: str) -> bool:
    return f"'{name}'" in source or f'"{name}"' in source


def unmet(sources: Iterable[str], scope: Scope, *, xfail: bool) -> list[tuple[float, str]]:
    """For each expression that does not hold, by what factor it misses and a message, the worst first.

    One that reads `result` must hold for every iteration.
    """
    misses = []
    for source in sources:
        results = scope["results"] if "result" in expression(source).names else scope["results"][-1:]
        for number, result in enumerate(results, 1):
            try:
                message = _check(source, {**scope, "result": result})
            except ExpressionError as error:
                if xfail:  # or a slip in the expression would pass for the known failure
                    raise SetupError(str(error)) from None
                message = str(error)
            if message:
                where = f" (iteration {number})" if len(results) > 1 else ""
                misses.append((_missed_by(source, {**scope, "result": result}), message + where))
                break
    return sorted(misses, key=lambda miss: -miss[0])


def _missed_by(source: str, scope: Scope) -> float:
    """Infinite unless the expression compares two positive numbers."""
    if isinstance(tree := expression(source).tree(), ast.Compare) and len(tree.ops) == 1:
        with contextlib.suppress(ExpressionError, OverflowError):
            sides = [expression(ast.unparse(side))(scope) for side in (tree.left, *tree.comparators)]
            if all(isinstance(side, int | float) and 0 < side < math.inf for side in sides):
                return float(max(sides) / min(sides))
    return math.inf


def _check(source: str, scope: Mapping[str, Any]) -> str | None:
    value = expression(source)(scope)
    if value is True:
        return None
    if value is not False:  # a list of comparisons, say, which would count as true whatever it held
        raise ExpressionError(f"'{source}' gives {_show(value)}, not true or false")
    terms = ", ".join(f"{text} = {_show(term)}" for text, term in expression(source).terms(scope).items())
    return f"expected {source}" + (f", but {terms}" if terms else "")


def _show(value: Any) -> str:
    return f"{value:.9g}" if isinstance(value, float) else reprlib.repr(value)
