"""Suites as pytest items, one for each case. Nothing loads this but `pytest -p orchestrator.api.pytest`.

The selected cases run before the first test, in one supervised run. Each item then reports its own result.
"""

import contextlib
import fnmatch
import functools
import os
import warnings
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import orjson
import pytest

from orchestrator.api.inspect import plan
from orchestrator.api.options import RunOptions
from orchestrator.api.reports import report_misuse
from orchestrator.api.run import run_selection
from orchestrator.model.errors import Refused
from orchestrator.model.result import BAD_STATUSES, Result
from orchestrator.model.selection import Selection
from orchestrator.process.system import locked
from orchestrator.report.summary_json import SUMMARY
from orchestrator.report.text import clean
from orchestrator.suite.search import find_suites
from orchestrator.suite.sweep import Sweep

_SUFFIXES = (".yaml", ".yml")


class CaseWarning(UserWarning):
    """A case's warning, such as `vacuous`."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("orchestrator_suites", "suite files and folders to collect (default: suites)", "paths")
    group = parser.getgroup("orchestrator", "accel-orchestrator's suites")
    for name, metavar, help in (
        ("device", "DEVICE", "run on this device instead of the suite's"),
        ("set", "NAME=VALUE", "replace one of a suite's vars"),
        ("plugin", "FILE.py", "load a plugin that is not installed"),
    ):
        group.addoption(f"--orchestrator-{name}", action="append", default=[], metavar=metavar, help=help)
    group.addoption("--orchestrator-config", metavar="FILE", help="the named devices (default: ./orchestrator.yaml)")
    group.addoption("--orchestrator-output", type=Path, default=Path("results"), metavar="DIR", help="default: results")
    group.addoption("--orchestrator-jobs", type=int, metavar="N", help="worker processes (default: one for each core)")
    group.addoption("--orchestrator-seed", type=int, metavar="N", help="for the input data (default: 0)")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(_Suites(config))


@contextlib.contextmanager
def _refusals_as_misuse(output: Path) -> Iterator[None]:
    try:
        yield
    except Refused as refused:
        report_misuse(output, str(refused))
        raise pytest.UsageError(clean(str(refused))) from None


def _absolute(path: str) -> Path:
    """Links stay, since a suite's paths start from where its name lies."""
    return Path(os.path.abspath(path))


def _is_within(file: Path, places: list[Path]) -> bool:
    return any(file.is_relative_to(place) or file.resolve().is_relative_to(place.resolve()) for place in places)


class _Suites:
    """The suites of one session. They are planned together, since a device or a variable need fit only some."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._given = config, config.option

    @functools.cached_property
    def _selection(self) -> Selection:
        config, given = self._config, self._given
        usual = config.rootpath / "suites"
        listed = config.getini("orchestrator_suites") or [usual] * usual.is_dir()
        named = [_absolute(argument.partition("::")[0]) for argument in config.args]
        files = [_absolute(file) for path in listed for file in find_suites(str(path))]
        if config.args_source is pytest.Config.ArgsSource.ARGS:
            files = [file for file in files if _is_within(file, named)]
        files = [file for file in files if not self._is_ignored(file)]
        files += [path for path in named if path.suffix.lower() in _SUFFIXES]
        return Selection(
            [os.path.relpath(file) for file in files],
            given.orchestrator_device,
            given.orchestrator_set,
            given.orchestrator_plugin,
            config=given.orchestrator_config,
        )

    def _is_ignored(self, file: Path) -> bool:
        ways, patterns = [str(way) for way in (file, *file.parents)], self._given.ignore_glob or ()
        is_matched = any(fnmatch.filter(ways, os.path.abspath(pattern)) for pattern in patterns)
        return is_matched or _is_within(file, [_absolute(path) for path in self._given.ignore or ()])

    def pytest_sessionstart(self) -> None:
        self._sweeps: dict[Path, list[Sweep]] = {}
        self._named: set[Path] = set()
        with _refusals_as_misuse(self._given.orchestrator_output):
            for sweep in plan(self._selection) if self._selection.paths else ():
                self._sweeps.setdefault(Path(sweep.file).resolve(), []).append(sweep)

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> "SuiteFile | None":
        """Only the files that are arguments, which may go on to name a case."""
        if not parent.session.isinitpath(file_path) or not (sweeps := self._sweeps.get(file_path.resolve())):
            return None
        self._named.add(file_path.resolve())
        return SuiteFile.from_parent(parent, path=file_path, sweeps=sweeps)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """The other suites join the session directly, since pytest's walk does not reach every folder."""
        report = yield
        if isinstance(collector, pytest.Session):
            others = (sweeps for file, sweeps in self._sweeps.items() if file not in self._named)
            report.result[:0] = [self._node(collector, sweeps) for sweeps in others]
        return report

    def _node(self, session: pytest.Session, sweeps: list[Sweep]) -> "SuiteFile":
        path = _absolute(sweeps[0].file)
        nodeid = os.path.relpath(path, self._config.rootpath)
        return SuiteFile.from_parent(session, path=path, nodeid=nodeid, sweeps=sweeps)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        items, given = [item for item in session.items if isinstance(item, CaseItem)], self._given
        is_aborted = session.testsfailed and not given.continue_on_collection_errors
        if items and is_aborted and not given.collectonly:
            report_misuse(given.orchestrator_output, "pytest stopped at an error in collecting its tests")
        if items and not (is_aborted or given.collectonly or given.setuponly):
            with _refusals_as_misuse(given.orchestrator_output):
                summary = self._run_once({item.case_id for item in items})
            results = {result["id"]: result for result in summary["cases"]}
            for item in items:
                item.result, item.reason = results.get(item.case_id), summary.get("reason")
            # An incomplete run must fail something, even if every case that it was to run has a result.
            if not any(result["status"] in BAD_STATUSES for result in results.values()) and not summary["complete"]:
                items[-1].is_blamed = True
        return (yield)

    def _run_once(self, ids: set[str]) -> Any:
        """Under pytest-xdist every worker gets here. The first runs the cases, and the others wait for it."""
        output: Path = self._given.orchestrator_output
        if hasattr(self._config, "workerinput"):
            shared = Path(self._given.basetemp).parent
            with locked(shared, wait=True):
                if not (done := shared / "orchestrator-has-run").exists():
                    self._run(ids, output)
                    done.touch()
        else:
            self._run(ids, output)
        return orjson.loads((output / SUMMARY).read_bytes())

    def _run(self, ids: set[str], output: Path) -> None:
        given, total = self._given, sum(sweep.count for sweeps in self._sweeps.values() for sweep in sweeps)
        options = RunOptions(output, given.orchestrator_jobs, given.orchestrator_seed, given.maxfail or None)
        run_selection(self._selection._replace(only=ids if len(ids) < total else None), options, None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem) and item.result and call.when == "call":
            report.duration = item.result["duration"]
        return report


class SuiteFile(pytest.File):
    def __init__(self, *, sweeps: list[Sweep], **node: Any) -> None:
        super().__init__(**node)
        self._sweeps = sweeps

    def collect(self) -> Iterator["CaseItem"]:
        for sweep in self._sweeps:
            for case in sweep.cases():
                # pytest takes a name's brackets to end it.
                axes = case.stem.removeprefix(f"{case.suite}/{sweep.template.name}")[1:-1]
                label = f"{case.device}-{axes}" if axes else case.device
                item = CaseItem.from_parent(self, name=f"{sweep.template.name}[{label}]")
                item.case_id, item.line = case.id, sweep.template.place.line
                item.extra_keyword_matches.update(sweep.template.tags)
                yield item


class CaseItem(pytest.Item):
    case_id: str
    line: int
    result: Result | None = None
    reason: str | None = None  # why the run is incomplete
    is_blamed = False

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line - 1, self.case_id

    def runtest(self) -> None:
        if self.is_blamed:
            pytest.fail(f"the run is incomplete: {self.reason}", pytrace=False)
        if not (result := self.result):
            pytest.skip(f"not run: {self.reason}")
        message = clean(result.get("message", ""))
        self.add_report_section("call", "stdout", clean(result.get("log", "")))
        if result["status"] in BAD_STATUSES:
            pytest.fail(f"{result['kind']}: {message}\n\nrerun: {clean(result['rerun'])}", pytrace=False)
        if result["status"] != "passed":
            (pytest.skip if result["status"] == "skipped" else pytest.xfail)(message)
        for warning in result.get("warnings", ()):
            text = clean(f"{warning['kind']}: {warning['message']}")
            warnings.warn_explicit(text, CaseWarning, str(self.path), self.line)
