"""The checks that concern several keys of a case at once."""

import os
import re
from collections.abc import Collection, Mapping
from typing import Any

from orchestrator.execute.expectations import reads_result
from orchestrator.expression import Scope, expression
from orchestrator.model.case import REPLAY, Call
from orchestrator.model.errors import SetupError, refusal, suggest
from orchestrator.plugin.registry import Registry
from orchestrator.plugin.specs import OperatorSpec
from orchestrator.suite.conditions import MEASURED_NAMES, TIMED_NAMES
from orchestrator.suite.conform import Rulebook
from orchestrator.suite.document import UNITS
from orchestrator.suite.nodes import Map, place_in
from orchestrator.suite.schema import params_schema


class Consistency:
    """`written` is the case's template, for the places of problems, and `unread` the axes that nothing in it reads.

    `inherited` are its keys that come from `defaults` alone.
    """

    def __init__(
        self, written: Map, unread: Collection[str], book: Rulebook, registry: Registry, inherited: Collection[str] = ()
    ) -> None:
        self._written, self._unread, self._book, self._registry = written, unread, book, registry
        self._inherited = inherited

    def _refuse(self, key: str, cause: str) -> Exception:
        return refusal(place_in(self._written, key, self._written.place), cause)

    def derive(self, fields: Mapping[str, Any], axes: Collection[str], constants: Scope) -> dict[str, Any]:
        """Check one case's keys, and give the fields of its `Case` that follow from them."""
        op, reference, expect = fields.get("op"), fields.get("reference"), fields.get("expect")
        if not (op or reference or reads_result(expect or ()) or _has_own_check(fields)):
            what = "checks no value" if expect else "checks nothing"
            advice = "give it an op, a reference or an expect that reads result; or if that is meant, `reference: none`"
            raise self._refuse("name", f"this case {what}; {advice}")
        if not op and "run" not in fields:
            raise self._refuse("name", "this case has no kernel; give it run, or an op for the device's stock operator")
        self._check_kernel_kept(fields.get("run"))
        derived: dict[str, Any] = {}
        benchmarked = fields.get("benchmark", False) is not False
        if op:
            derived["params"] = self._checked_params(self._registry.operators[op], fields)
        if isinstance(reference, dict) and reference.keys() & {"device", "run"}:
            self._check_device_reference(reference, fields, constants["device"])
        if isinstance(reference, dict) and "call" in reference:
            self._check_function_reference(reference["call"], fields, constants["plugin"])
        if reference == "none":
            self._check_tolerance_applies(fields)
        if expect:
            names = {name for source in expect for name in expression(source).names}
            if clashes := names & MEASURED_NAMES & {*axes, *constants}:
                raise self._refuse("expect", f"in expect, '{min(clashes)}' is what was measured; rename the other one")
            if any(unit in axes or constants[unit] is not UNITS[unit] for unit in names & UNITS.keys()):
                raise self._refuse(
                    "expect", "in expect, us and ms are units; rename the axis or variable that hides one"
                )
            if (sampled := re.search(r"\btime\.(p95|interval|batch|samples)", repr(expect))) and not benchmarked:
                raise self._refuse("expect", f"only a case with `benchmark: true` has {sampled[0]}")
            derived["scope"] = {name: constants[name] for name in names & constants.keys()}
            derived["exclusive"] = bool(names & TIMED_NAMES) or any(re.search(r"reference\W+time", s) for s in expect)
        if benchmarked:
            if isinstance(reference, dict) and "raises" in reference:
                raise self._refuse("benchmark", "a kernel that must raise cannot be benchmarked")
            derived["exclusive"] = True
        if isinstance(reference, dict) and reference.get("device", constants["device"]) != constants["device"]:
            # Workers take turns at another device that has only so many slots.
            derived["exclusive"] = derived.get("exclusive") or bool(self._registry.slots(reference["device"]))
        return derived

    def _check_tolerance_applies(self, fields: Mapping[str, Any]) -> None:
        """A limit needs a reference. It may be there for other cases, through a sweep, `defaults` or an override."""
        if self._written.get("reference") != "none" or os.path.basename(self._written.place.file) == REPLAY:
            return
        for key, tolerance in _tolerances(fields):
            is_for_others = self._written.get(key) is None or (
                key in self._inherited and "reference" not in self._inherited
            )
            is_limit = tolerance.keys() - {"call"} if isinstance(tolerance, dict) else tolerance not in (None, "none")
            if is_limit and not is_for_others:
                cause = "with `reference: none` nothing is compared, so this tolerance would never apply"
                raise self._refuse(key, f"{cause}; remove one of them")

    def _check_kernel_kept(self, run: Mapping[str, Any] | None) -> None:
        """An empty variable or cell must not turn the user's kernel into the stock operator."""
        written = self._written.get("run")
        blocks = written.items() if isinstance(written, dict) else ()
        filled_in = [
            name for name, block in blocks if isinstance(block, dict) and any(x is not None for x in block.values())
        ]
        if written is not None and not (run and all(run.get(plugin) for plugin in filled_in)):
            raise self._refuse(
                "run", "a null value empties this run block, which would test the stock operator instead"
            )

    def _checked_params(self, operator: OperatorSpec, fields: Mapping[str, Any]) -> Any:
        inputs = fields.get("inputs") or {}
        if isinstance(inputs, dict):
            try:
                operator.check_input_count(len(inputs))
                operator.order_of(tuple(inputs))
            except SetupError as error:
                raise self._refuse("inputs", str(error)) from None
        for axis in () if isinstance(inputs, Call) else self._unread:
            if axis in operator.params:
                cause = f"the axis '{axis}' never reaches {operator.name}; pass it with params: {{{axis}: ${axis}}}"
                raise self._refuse("matrix", cause)
        written = self._written.get("params")
        params = Map(place_in(self._written, "params" if written else "op", self._written.place))
        keys = {key: key for key in written} if isinstance(written, Map) else {}  # these know their places
        for key, value in fields.get("params", {}).items():
            params.put(keys.get(key, key), value, place_in(written, key, params.place))
        rule = self._book.rule(f"params of {operator.name}", lambda: params_schema(operator))
        return rule.conform(params, params.place, f"the params of {operator.name}")

    def _check_function_reference(self, call: Call, fields: Mapping[str, Any], plugin: str) -> None:
        """Workers refuse the same function under another name, which only importing it can show."""
        spec = self._registry.devices.get(plugin)
        if spec and spec.plain_call(fields.get("run", {}).get(plugin, {})) == call:
            raise self._refuse("reference", "the reference is the kernel under test; give it another function")

    def _check_device_reference(self, reference: Mapping[str, Any], fields: Mapping[str, Any], tested: str) -> None:
        device = reference.get("device", tested)
        setup, own = self._registry.setup(device), self._registry.setup(tested)
        plugin, known = setup.plugin, [*self._registry.devices, *self._registry.broken]
        if not setup.env.items() <= own.env.items():
            cause = f"a reference runs in the worker of {tested}, which lacks the `env` of {device}; give it that too"
            raise self._refuse("reference", cause)
        if plugin not in known:
            if device == tested:
                return  # an optional device that is absent, whose cases are skipped
            raise self._refuse("reference", f"unknown plugin '{plugin}'{suggest(plugin, known)}")
        if "run" in reference and plugin not in reference["run"]:
            raise self._refuse("reference", f"the reference runs on {device}, but its run has no block for {plugin}")
        block = reference.get("run", {}).get(plugin, {})
        if not block and not fields.get("op"):
            raise self._refuse(
                "reference", "without a run block the reference is the stock operator, but there is no op"
            )
        spec, tested_block = self._registry.devices.get(plugin), fields.get("run", {}).get(plugin, {})
        if spec and setup.is_twin_of(own) and spec.essence(block) == spec.essence(tested_block):
            cause = f"on {device} the reference is the kernel under test; give it another device or run"
            raise self._refuse("reference", cause)


def _tolerances(fields: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The case's and those of its outputs, each with the key that it stands under."""
    of_outputs = (("outputs", spec.get("tolerance")) for spec in fields.get("outputs", {}).values())
    return [("tolerance", fields.get("tolerance")), *of_outputs]


def _has_own_check(fields: Mapping[str, Any]) -> bool:
    return any(isinstance(tolerance, dict) and "call" in tolerance for _, tolerance in _tolerances(fields))
