"""A case's `expect`."""

import re
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from orchestrator.expression import ExpressionError, Scope, expression
from orchestrator.model.errors import SetupError

COSTS = ("cycles", "seconds")  # the entries of a result that say what a run cost


def reads_result(sources: Iterable[str]) -> bool:
    """Whether any of them reads a figure that the kernel gave, which times and the number of results are not."""
    return any(
        expression(source).names & {"result", "results"}
        and re.search(r"(?<![\w.])results?\b", re.sub(r"\blen\(\s*results\s*\)", "", source))
        for source in sources
    )


def reads_values(sources: Iterable[str]) -> bool:
    """Whether any of them reads such a figure, other than the cost of the run."""
    return reads_result(source for source in sources if not any(_has_field(source, name) for name in COSTS))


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


def unmet(sources: Iterable[str], scope: Scope, *, xfail: bool) -> list[str]:
    """A message for each expression that does not hold. One that reads `result` must hold for every iteration."""
    messages = []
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
                messages.append(message + (f" (iteration {number})" if len(results) > 1 else ""))
                break
    return messages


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
