"""The `command` device: any program, run on tensor files, here or on a board."""

from typing import Any

from orchestrator import COMMAND, DeviceSpec, hookimpl

_PATTERN = {"type": "string", "format": "regex", "description": "A regular expression whose one group is the figure."}
_UNIT = {"type": "string", "title": "unit", "description": "The unit of the time.", "enum": ["s", "ms", "us", "ns"]}
_STEPS = {"anyOf": [{"type": "array", "items": COMMAND}, COMMAND]}
_STATUSES = {"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 255}}

# A device's options give the defaults of these.
_BOARD = {
    "write": {**_STEPS, "description": "A command, or a list of them, that takes the inputs to the board."},
    "read": {**_STEPS, "description": "A command, or a list of them, that fetches the outputs."},
    "lost": {**_STATUSES, "description": "The exit statuses, of any step, that mean a lost device."},
    "unsupported": {**_STATUSES, "description": "The exit statuses of `launch` that skip the case."},
    "fresh": {"type": "boolean", "description": "`launch` never hands back a file that an earlier launch wrote."},
}
_RUN = {
    "launch": COMMAND,
    "format": {
        "type": "string",
        "title": "format",
        "description": "Of the tensor files. Default: npz.",
        "enum": ["npz", "npy", "raw"],
    },
    "time": {
        "description": "Where the program gives its own time: in what it prints, or under a key of {result}.",
        "type": "object",
        "properties": {
            "pattern": _PATTERN,
            "key": {"type": "string", "description": "Its key in {result}."},
            "unit": _UNIT,
        },
        "required": ["unit"],
        "minProperties": 2,
        "maxProperties": 2,
        "additionalProperties": False,
    },
    "result": {"type": "object", "additionalProperties": _PATTERN, "description": "Figures in what `launch` prints."},
    **_BOARD,
}
_OPTIONS: dict[str, Any] = {
    "placeholders": {
        "description": "Text that commands name as {NAME}, such as the board's address.",
        "type": "object",
        "propertyNames": {"pattern": r"^[A-Za-z_]\w*$"},
        "additionalProperties": {"type": ["string", "integer"]},
    },
    "probe": {**COMMAND, "description": "A command that succeeds while the board is there."},
    "abort": {**COMMAND, "description": "A command that ends whatever a timed-out launch left running on the board."},
    "kind": {
        "type": "string",
        "title": "kind",
        "description": "What the device is. Default: hardware.",
        "enum": ["hardware", "simulator", "cost-model"],
    },
    **_BOARD,
}


@hookimpl
def orchestrator_devices() -> list[DeviceSpec]:
    summary = "any program, run on tensor files"
    implementation = "orchestrator_command.device:Programs"
    return [DeviceSpec("command", implementation, summary, run=_RUN, required=("launch",), options=_OPTIONS)]
