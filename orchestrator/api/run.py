"""`orchestrator.run`."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from orchestrator.api.options import RunOptions
from orchestrator.model.flow import flow
from orchestrator.model.selection import Selection
from orchestrator.report import folder
from orchestrator.schedule.worker import WorkerPool

if TYPE_CHECKING:
    from orchestrator.report.journal import Summary

StrPath = str | os.PathLike[str]


def run(
    *paths: StrPath | Iterable[StrPath],
    devices: str | Iterable[str] = (),
    keywords: str | Iterable[str] = (),
    cases: str | Iterable[str] = (),
    tags: str | Iterable[str] = (),
    where: str | None = None,
    variables: Mapping[str, Any] | None = None,
    plugins: StrPath | Iterable[StrPath] = (),
    config: StrPath | None = None,
    output: StrPath = "results",
    jobs: int | None = None,
    seed: int | None = None,
    maxfail: int | None = None,
    retries: int = 0,
    strict: bool = False,
    keep: bool = False,
    failed: bool = False,
    baseline: StrPath | None = None,
    resume: bool = False,
    assume_unchanged: bool = False,
    shard: str | tuple[int, int] | None = None,
    scheduler: str | None = None,
    depends_on: StrPath | Iterable[StrPath] = (),
    console: TextIO | None = None,
) -> Summary:
    """Run suites as `orchestrator run` does, printing only to `console`. Raises `Refused` for bad input."""
    settings = [f"{name}={flow(value)}" for name, value in (variables or {}).items()]
    selection = Selection(
        paths=[path for each in paths for path in texts(each)],
        devices=texts(devices),
        settings=settings,
        keywords=texts(keywords),
        cases=texts(cases),
        tags=texts(tags),
        where=where,
        plugins=texts(plugins),
        config=None if config is None else os.fspath(config),
        shard=shard if shard is None else "/".join(map(str, shard)) if isinstance(shard, tuple | list) else str(shard),
    )
    options = RunOptions(
        output=Path(output),
        jobs=jobs,
        seed=None if seed is None else operator.index(seed),
        maxfail=maxfail,
        retries=retries,
        strict=strict,
        keep=keep,
        failed=failed,
        baseline=None if baseline is None else Path(baseline),
        resume=resume,
        assume_unchanged=assume_unchanged,
        scheduler=scheduler,
        depends_on=texts(depends_on),
    )
    return run_selection(selection, options, console)


def texts(given: StrPath | Iterable[StrPath]) -> list[str]:
    return [os.fspath(each) for each in ([given] if isinstance(given, str | os.PathLike) else given)]


def run_selection(selection: Selection, options: RunOptions, console: TextIO | None) -> Summary:
    with WorkerPool() as pool, folder.claimed(options.output):
        folder.withdraw_junit(options.output)
        from orchestrator.api.conduct import conduct  # only now, so that the first worker starts up meanwhile

        return conduct(selection, options, pool, console)
