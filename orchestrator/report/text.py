"""Users' text, made safe to show."""

import re
from collections.abc import Iterable, Iterator

from orchestrator.model.result import Result

_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def clean(text: str) -> str:
    """Without terminal codes, and with what XML cannot hold or a terminal would obey spelt out."""
    if text.isprintable():
        return text
    text = _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def headline(result: Result) -> str:
    return result.get("message", "").strip().partition("\n")[0][:300] or result.get("kind", result["status"])


def one_line(text: str, length: int = 1000) -> str:
    text = " ".join(clean(text).replace("\t", " ").splitlines())
    return text if len(text) <= length else f"{text[: length // 2]}...{text[-length // 2 :]}"


def code_span(text: str) -> str:
    """For Markdown, in whose code nothing is markup, a link or a mention."""
    text = one_line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if text else ""


def markdown_table(header: list[str], rows: Iterable[list[str]]) -> Iterator[str]:
    yield f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}"
    for row in rows:
        yield "| " + " | ".join(code_span(cell).replace("|", "\\|") for cell in row) + " |"
