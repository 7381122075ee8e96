"""The names of the element types, without NumPy."""

from typing import Literal, NamedTuple

from orchestrator.model.errors import suggest


class DType(NamedTuple):
    name: str
    kind: Literal["bool", "int", "float", "complex"]
    bits: int


_MINIFLOATS = {
    8: ["e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e5m3fnu", "e8m0fnu"],
    6: ["e2m3fn", "e3m2fn"],
    4: ["e2m1fn"],
}

DTYPES = {
    dtype.name: dtype
    for dtype in [
        DType("bool", "bool", 8),
        *(DType(f"{sign}int{bits}", "int", bits) for sign in ("", "u") for bits in (4, 8, 16, 32, 64)),
        *(DType(f"float{bits}", "float", bits) for bits in (16, 32, 64)),
        DType("bfloat16", "float", 16),
        *(DType(f"float{bits}_{form}", "float", bits) for bits, forms in _MINIFLOATS.items() for form in forms),
        *(DType(f"complex{bits}", "complex", bits) for bits in (64, 128)),
    ]
}

_SHORT_FORMS = {"float": ("f", "fp"), "bfloat": ("bf",), "int": ("i", "s"), "uint": ("u",), "complex": ("c",)}
SPELLINGS = {
    **{name: name for name in DTYPES},
    **{
        name.replace(stem, short, 1): name
        for name in DTYPES
        for stem, shorts in _SHORT_FORMS.items()
        if name.startswith(stem)
        for short in shorts
    },
    "half": "float16",
    "double": "float64",
}


def dtype_name(spelling: str) -> str:
    """NumPy's name for any accepted spelling, such as `BF16`."""
    try:
        return SPELLINGS[spelling.lower()]
    except KeyError:
        raise ValueError(f"unknown dtype '{spelling}'{suggest(spelling, DTYPES)}") from None
