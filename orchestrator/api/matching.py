"""Comparisons outside a suite: `orchestrator.assert_matches` and `orchestrator compare`."""

import functools
import reprlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from orchestrator.api.setup import load_registry
from orchestrator.model.errors import CaseFailed, Place, SetupError, refusal, suggest
from orchestrator.model.flow import flow
from orchestrator.model.result import plain
from orchestrator.operators.binding import Binding
from orchestrator.plugin.device import TensorType
from orchestrator.plugin.registry import Registry
from orchestrator.suite.conform import Rulebook
from orchestrator.suite.schema import params_schema, suite_schema
from orchestrator.suite.yaml_reader import parse_yaml
from orchestrator.tensors.dtypes import Array, Dtype, from_untyped, numpy_dtype, traits
from orchestrator.tensors.files import UNNAMED, interpret, read_tensors
from orchestrator.tensors.foreign import to_array
from orchestrator.verify import forms
from orchestrator.verify.bounds import InputSummary, UnknownComputation
from orchestrator.verify.compare import ALL_NAN, MOSTLY_UNCHECKED, Verdict, compare
from orchestrator.verify.screen import surely_passes
from orchestrator.verify.tolerance import Tolerance, parse_tolerance
from orchestrator.verify.whole import WholeCheck, needs_whole


@functools.cache
def _rules(plugins: tuple[str, ...] = ()) -> tuple[Registry, Rulebook]:
    registry = load_registry(plugins)
    return registry, Rulebook(suite_schema(registry))


@functools.lru_cache(256)
def _read(rule: str, text: str, name: str, plugins: tuple[str, ...] = ()) -> Any:
    """A value given outside a suite, checked and resolved by the same rule as inside one."""
    return _rules(plugins)[1][rule].conform(parse_yaml(text.encode(), name), Place(name), name)


def assert_matches(
    actual: Any,
    expected: Any = None,
    tolerance: str | Mapping[str, Any] = "auto",
    *,
    op: str | None = None,
    inputs: Sequence[Any] | Mapping[str, Any] = (),
    params: Mapping[str, Any] | None = None,
) -> None:
    """Raise `AssertionError`, with a diagnosis, unless `actual` is right. `tolerance` is as in a suite.

    With `op` and its `inputs`, `auto` uses that operator's bound, and `expected` may be left out.
    """
    __tracebackhide__ = True
    registry, book = _rules()
    limits = parse_tolerance(_read("tolerance", flow(tolerance), "tolerance"))
    named = inputs if isinstance(inputs, Mapping) else {f"in{number}": x for number, x in enumerate(inputs)}
    arrays, output = {name: _tensor(name, x) for name, x in named.items()}, _tensor("actual", actual)
    typed = hasattr(expected, "shape") or hasattr(expected, "__dlpack__")
    stored = None if expected is None else _tensor("expected", expected) if typed else _written_out(expected)
    if op is None and stored is None:
        raise TypeError("assert_matches needs `expected`, or `op` and its `inputs`")
    if op is not None and op not in registry.operators:
        raise refusal(Place("op"), f"unknown operator '{op}'{suggest(op, registry.operators)}")
    params = {key: _spelled(value) for key, value in (params or {}).items()}
    try:
        operator = None
        if op:
            spec = registry.operators[op]
            spec.check_input_count(len(arrays))
            params = book.rule(f"params of {op}", lambda: params_schema(spec)).conform(
                plain(params), Place("params"), "params"
            )
            binding, types = Binding.of(spec, arrays), [TensorType(x.shape, x.dtype) for x in arrays.values()]
            operator = spec.load()(binding.types(types) if binding else types, **params)
            operator.binding = binding
        verdict = limits and _judge("actual", output, stored, limits, registry, operator, arrays, params, typed=typed)
    except SetupError as error:
        raise refusal(Place("assert_matches"), str(error)) from None
    except CaseFailed as failure:
        raise AssertionError(str(failure)) from None
    if verdict and verdict.complaints:
        raise AssertionError("\n".join(verdict.complaints))
    if verdict and verdict.accepts_zeros:
        warnings.warn("vacuous: this tolerance would accept an output of all zeros", stacklevel=2)
    if verdict and verdict.is_mostly_unchecked:
        warnings.warn(f"vacuous: {MOSTLY_UNCHECKED}", stacklevel=2)


def _tensor(name: str, given: Any) -> Array:
    try:
        return to_array(given)
    except SetupError as error:
        raise refusal(Place(name), str(error)) from None


def _written_out(expected: Any) -> Array:
    try:
        return from_untyped(expected)
    except (SetupError, ValueError):
        cause = f"it must be one tensor, a number or nested lists of numbers, not {reprlib.repr(expected)}"
        raise refusal(Place("expected"), cause) from None


def _spelled(value: Any) -> Any:
    """A dtype of NumPy or PyTorch by its name, as suites give it."""
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    return str(value).rpartition(".")[2] if type(value).__name__ == "dtype" else value


def _judge(
    name: str,
    actual: Array,
    stored: Array | None,
    tolerance: Tolerance,
    registry: Registry,
    operator: Any = None,
    inputs: Mapping[str, Array] = {},
    params: Mapping[str, Any] = {},
    *,
    typed: bool = True,
    wants_figures: bool = False,
    declared: str | None = None,
) -> Verdict:
    forms.check_supported(name, actual.dtype)
    if stored is not None:
        forms.check_supported("expected", stored.dtype)
        forms.check_shape(name, actual.shape, stored.shape)
        if not forms.fits_reference(actual.dtype, stored.dtype, typed=typed):
            raise CaseFailed("dtype", f"{name} has the dtype {actual.dtype}, expected {stored.dtype}")
    if operator:
        forms.check_shape(name, actual.shape, operator.output.shape)
        wanted = operator.output.dtype
        if traits(wanted).kind == traits(actual.dtype).kind == "float":
            wanted = forms.least_dtype(actual.dtype, (x.dtype for x in inputs.values()), Tolerance(exact=True))
        if actual.dtype != operator.output.dtype and not forms.fits_reference(wanted, actual.dtype, typed=True):
            raise CaseFailed("dtype", f"{name} has the dtype {actual.dtype}, expected {operator.output.dtype}")
        operator.output = operator.output._replace(dtype=actual.dtype)
    check = WholeCheck(tolerance, registry.metrics, inputs, params) if needs_whole(tolerance) else None
    with np.errstate(all="ignore"):
        model = None if stored is None or operator or wants_figures else UnknownComputation(stored, inputs.values())
        ordered = operator.in_order(inputs.values()) if operator else inputs.values()
        if model and surely_passes(actual, tolerance, model):
            verdict = Verdict({}, [], False, None)
        else:
            verdict = compare(actual, stored, ordered, tolerance, operator, whole_check=check)
        is_declared = operator or actual.dtype.name == declared
        if stored is not None and actual.dtype != stored.dtype and not (is_declared or verdict.complaints):
            _check_narrow_dtype(name, actual, stored, [x.dtype for x in inputs.values()], tolerance)
    is_written_out = stored is not None and not typed
    if verdict.is_all_nan and not (verdict.complaints or is_written_out or InputSummary(ordered).explains_nan):
        raise CaseFailed("setup", f"{name}: {ALL_NAN}")
    return verdict


def _check_narrow_dtype(name: str, actual: Array, stored: Array, inputs: list[Dtype], tolerance: Tolerance) -> None:
    """An output must not owe its pass to a dtype that nothing asked for."""
    said, hint = f"{name} has the dtype {actual.dtype}", "if that is right, convert the expected values to it"
    if any(traits(dtype).inexact for dtype in inputs):
        least = forms.least_dtype(actual.dtype, inputs, tolerance)
        if least != actual.dtype and not forms.is_lossless(actual, stored):
            raise CaseFailed("dtype", f"{said}, expected {least}; {hint}")
    elif cause := forms.why_too_narrow(actual, stored, tolerance):
        raise CaseFailed("dtype", f"{said}, {cause}; {hint}")


class Row(NamedTuple):
    """The comparison of one tensor."""

    name: str
    type: TensorType
    kind: str | None  # how it failed, if it did
    figures: dict[str, Any]
    message: str


def compare_files(
    actual: str, expected: str, tolerance: str, dtype: str | None, plugins: Sequence[str]
) -> Iterator[Row]:
    """A row for each tensor of either file. `dtype` is for data that is stored without its type."""
    registry = _rules(tuple(plugins))[0]
    limits = parse_tolerance(_read("tolerance", tolerance, "--tolerance", tuple(plugins))) or Tolerance()
    element = numpy_dtype(_read("dtype", flow(dtype), "--dtype")) if dtype else None
    declared = None if element is None else element.name
    sides = [_read_file(file, element, registry, None) for file in (actual, expected)]
    # Raw bytes take their shape from the other file.
    for number, file in enumerate((actual, expected)):
        if UNNAMED in sides[number] and len(other := sides[1 - number]) == 1:
            (like,) = other.values()
            if like.ndim != 1 and sides[number][UNNAMED].shape == (like.size,):
                sides[number] = _read_file(file, element, registry, like.shape)
    if not any(sides):
        raise refusal(Place(actual), "neither file holds a tensor")
    # A tensor without a name is the other file's only one.
    lone = next((name for side in sides if len(side) == 1 for name in side if name != UNNAMED), "out")
    mine, theirs = ({name or lone: x for name, x in side.items()} for side in sides)
    for name, array in (theirs | mine).items():
        type = TensorType(array.shape, array.dtype)
        try:
            if name not in mine or name not in theirs:
                raise CaseFailed("missing-output", f"{name} is only in {actual if name in mine else expected}")
            verdict = _judge(name, array, theirs[name], limits, registry, wants_figures=True, declared=declared)
        except CaseFailed as failure:
            yield Row(name, type, failure.kind, {}, str(failure))
        except SetupError as error:
            raise refusal(Place("--tolerance"), str(error)) from None
        else:
            said = "\n".join(f"{name}: {complaint}" for complaint in verdict.complaints)
            warning = f"{name}: vacuous: the tolerance would accept all zeros" if verdict.accepts_zeros else ""
            yield Row(name, type, "mismatch" if said else None, verdict.figures, said or warning)


def _read_file(
    file: str, dtype: Dtype | None, registry: Registry, raw_shape: tuple[int, ...] | None
) -> dict[str, Array]:
    try:
        return {name: interpret(x, file, dtype, raw_shape) for name, x in read_tensors(file, registry.formats).items()}
    except SetupError as error:
        raise refusal(Place("compare"), str(error).replace("`dtype`", "--dtype")) from None
