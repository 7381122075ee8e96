"""The names and signatures of the built-in operators, which suites are checked against without NumPy."""

from typing import Any

from orchestrator.plugin.hooks import hookimpl
from orchestrator.plugin.specs import DTYPE, OperatorSpec


def _one_or_two(least: int) -> dict[str, Any]:
    number = {"type": "integer", "minimum": least}
    return {"anyOf": [number, {"type": "array", "items": number, "minItems": 2, "maxItems": 2}]}


_FLAG = {"type": "boolean"}
_NUMBER = {"type": "number"}
_INTEGER = {"type": "integer"}
_INTEGERS = {"type": "array", "items": _INTEGER}
_AXIS = {"axis": _INTEGER}
_REDUCTION = {"axis": {"anyOf": [_INTEGER, _INTEGERS]}, "keepdims": _FLAG}
_QUANTIZATION = {"to": DTYPE, "scale": {"type": "number", "exclusiveMinimum": 0}, "zero_point": _INTEGER}
_WINDOW = {"stride": _one_or_two(1), "padding": _one_or_two(0)}
_POOL = {"kernel_size": _one_or_two(1), **_WINDOW}
_NORM: dict[str, Any] = {
    "optional_inputs": ("weight", "bias"),
    "params": {"eps": {"type": "number", "minimum": 0}},
    "stand_ins": {"weight": 1},
}
_PAIR = ("a", "b")
_MEANINGS = {
    "alpha": "The factor on the product. Default: 1.",
    "axes": "The new order of the axes. Default: reversed.",
    "axis": "The axis to work along; a negative one counts from the last.",
    "beta": "The factor on c. Default: 1.",
    "causal": "Query i sees only keys 0 to i.",
    "count_include_pad": "Whether padding counts towards a window's size. Default: true.",
    "dilation": "The step between a window's elements: one number, or [height, width]. Default: 1.",
    "eps": "Added under the square root. Default: 1e-5.",
    "groups": "How many groups the channels form. Default: 1.",
    "keepdims": "Keep each reduced axis, with size 1.",
    "kernel_size": "The window: one number, or [height, width].",
    "padding": "Elements added on each side: one number, or [height, width]. Default: 0.",
    "rounding": "How a value that the output's dtype lacks is rounded.",
    "saturate": "Clamp what the output's dtype cannot hold.",
    "scale": "The size of one integer step; for attention, the factor on the scores.",
    "stride": "The step between windows: one number, or [height, width].",
    "to": "The output's dtype.",
    "transpose_a": "Swap the last two axes of a first.",
    "transpose_b": "Swap the last two axes of b first.",
    "zero_point": "The integer that stands for zero. Default: 0.",
}


def _operator(name: str, definition: str, summary: str, **signature: Any) -> OperatorSpec:
    signature["params"] = {key: x | {"description": _MEANINGS[key]} for key, x in signature.get("params", {}).items()}
    return OperatorSpec(name, f"orchestrator.operators.{definition}", summary, **signature)


@hookimpl
def orchestrator_operators() -> list[OperatorSpec]:
    return [
        _operator("copy", "movement:Copy", "x, unchanged"),
        _operator("neg", "arithmetic:Neg", "-x"),
        _operator("abs", "arithmetic:Abs", "the size of x"),
        _operator("exp", "functions:Exp", "e to the power x"),
        _operator("log", "functions:Log", "the natural logarithm"),
        _operator("sqrt", "functions:Sqrt", "the square root"),
        _operator("rsqrt", "functions:Rsqrt", "1 / sqrt(x)"),
        _operator("sin", "functions:Sin", "the sine"),
        _operator("cos", "functions:Cos", "the cosine"),
        _operator("tanh", "functions:Tanh", "the hyperbolic tangent"),
        _operator("sigmoid", "functions:Sigmoid", "1 / (1 + exp(-x))"),
        _operator("relu", "arithmetic:Relu", "maximum(x, 0)"),
        _operator("gelu", "functions:Gelu", "x * (1 + erf(x / sqrt(2))) / 2"),
        _operator("silu", "functions:Silu", "x * sigmoid(x)"),
        _operator("add", "arithmetic:Add", "a + b, broadcast", inputs=_PAIR),
        _operator("sub", "arithmetic:Sub", "a - b, broadcast", inputs=_PAIR),
        _operator("mul", "arithmetic:Mul", "a * b, broadcast", inputs=_PAIR),
        _operator("div", "arithmetic:Div", "a / b, broadcast", inputs=_PAIR),
        _operator("maximum", "arithmetic:Maximum", "the greater of a and b, broadcast", inputs=_PAIR),
        _operator("minimum", "arithmetic:Minimum", "the lesser of a and b, broadcast", inputs=_PAIR),
        _operator("where", "movement:Where", "a where condition holds, else b", inputs=("condition", *_PAIR)),
        _operator(
            "cast",
            "conversion:Cast",
            "x in another dtype",
            params={"to": DTYPE, "saturate": _FLAG, "rounding": {"enum": ["nearest_even", "truncate"]}},
            required=("to",),
        ),
        _operator(
            "quantize",
            "conversion:Quantize",
            "round(x / scale) + zero_point, saturated",
            params={**_QUANTIZATION, "rounding": {"enum": ["half_even", "half_away"]}},
        ),
        _operator("dequantize", "conversion:Dequantize", "(x - zero_point) * scale", params=_QUANTIZATION),
        _operator("sum", "reduction:Sum", "the sum over one axis, several or all", params=_REDUCTION),
        _operator("mean", "reduction:Mean", "the mean, likewise", params=_REDUCTION),
        _operator("max", "reduction:Max", "the maximum, likewise", params=_REDUCTION),
        _operator("argmax", "reduction:Argmax", "the index of a maximum", params={**_AXIS, "keepdims": _FLAG}),
        _operator("cumsum", "reduction:Cumsum", "running sums along an axis", params=_AXIS),
        _operator(
            "matmul",
            "linear:Matmul",
            "alpha * a @ b + beta * c, batched",
            inputs=_PAIR,
            optional_inputs=("c",),
            params={"transpose_a": _FLAG, "transpose_b": _FLAG, "alpha": _NUMBER, "beta": _NUMBER},
        ),
        _operator(
            "conv2d",
            "windows:Conv2d",
            "NCHW images correlated with OIHW weights",
            inputs=("x", "weight"),
            optional_inputs=("bias",),
            params={**_WINDOW, "dilation": _one_or_two(1), "groups": {"type": "integer", "minimum": 1}},
        ),
        _operator(
            "max_pool2d",
            "windows:MaxPool2d",
            "the maximum of each window",
            params={**_POOL, "dilation": _one_or_two(1)},
            required=("kernel_size",),
        ),
        _operator(
            "avg_pool2d",
            "windows:AvgPool2d",
            "the mean of each window",
            params={**_POOL, "count_include_pad": _FLAG},
            required=("kernel_size",),
        ),
        _operator("softmax", "normalization:Softmax", "exp(x) over its sum along an axis", params=_AXIS),
        _operator("log_softmax", "normalization:LogSoftmax", "the logarithm of softmax", params=_AXIS),
        _operator("layer_norm", "normalization:LayerNorm", "rows with mean 0 and variance 1", **_NORM),
        _operator("rms_norm", "normalization:RmsNorm", "rows with an RMS of 1", **_NORM),
        _operator(
            "attention",
            "attention:Attention",
            "softmax(scale * q @ k.T + mask) @ v",
            inputs=("q", "k", "v"),
            optional_inputs=("mask",),
            params={"causal": _FLAG, "scale": _NUMBER},
        ),
        _operator("transpose", "movement:Transpose", "the axes in another order", params={"axes": _INTEGERS}),
        _operator("concat", "movement:Concat", "the inputs joined along an axis", params=_AXIS, variadic=True),
        _operator("gather", "movement:Gather", "the slices that indices name", inputs=("x", "indices"), params=_AXIS),
    ]
