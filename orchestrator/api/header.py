"""Says what a run is, so that only results of the same run are ever put together."""

import importlib.metadata
import os
from typing import Any

from orchestrator.api.environment import describe_environment
from orchestrator.api.options import RunOptions
from orchestrator.api.reports import written_reports
from orchestrator.model.fingerprint import Fingerprint
from orchestrator.model.result import strict
from orchestrator.model.selection import Selection
from orchestrator.plugin.registry import Registry
from orchestrator.process.digests import digest_of
from orchestrator.report.journal import FORMAT, Header, now
from orchestrator.report.summary_json import SUMMARY
from orchestrator.suite.dependencies import Dependencies
from orchestrator.suite.plan import Plan


def release() -> str:
    return importlib.metadata.version("accel-orchestrator")


def dependencies_of(plan: Plan, options: RunOptions) -> Dependencies:
    plan.mentions.paths |= dict.fromkeys(map(os.path.abspath, options.depends_on))
    for registry in (sweep.template.suite.registry for sweep in plan.sweeps[:1]):
        used = {registry.setup(device).plugin for device in plan.mentions.devices}
        for plugin in sorted(used & registry.devices.keys()):
            plan.mentions.add_companions(registry.devices[plugin])
    return Dependencies(plan.mentions, [os.getcwd(), home_of(plan)], options.output)


def make_header(
    plan: Plan, selection: Selection, options: RunOptions, dependencies: Dependencies, registry: Registry
) -> Header:
    home = home_of(plan)
    fingerprint = Fingerprint(
        release=release(),
        options=strict(_given(selection, options)),
        files={strict(os.path.relpath(file, home)): digest_of(file) for file in dependencies.files},
        sweeps={sweep.name: (sweep.count, sweep.digest) for sweep in plan.sweeps},
    )
    required = list(dict.fromkeys(sweep.device for sweep in plan.sweeps if sweep.must_run))
    header = Header(
        format=FORMAT,
        seed=options.seed or 0,
        started=now(),
        total=plan.total,
        required=required,
        fingerprint=fingerprint,
        reports=written_reports(registry),
        suites=strict([os.path.relpath(os.path.realpath(file), options.output.resolve()) for file in plan.suite_files]),
    )
    if dependencies.is_complete:
        header["environment"] = strict(describe_environment())
    if plan.shard:
        header["shard"] = str(plan.shard)
    if selection.only is not None:
        header["only"] = sorted(selection.only)
    if baseline := baseline_file(options):
        header["baseline"] = digest_of(baseline)
    return header


def baseline_file(options: RunOptions) -> str | None:
    if not (baseline := options.baseline):
        return None
    return str(baseline / SUMMARY if baseline.is_dir() else baseline)


def home_of(plan: Plan) -> str:
    return os.path.commonpath([os.path.dirname(os.path.abspath(file)) for file in plan.suite_files])


def _given(selection: Selection, options: RunOptions) -> dict[str, Any]:
    """The options that decide which cases there are, and their verdicts."""
    here = os.path.join(os.getcwd(), "")
    settings = {setting.partition("=")[0].strip(): setting for setting in selection.settings}  # the later one wins
    given = {
        "--device": list(dict.fromkeys(selection.devices)),
        "--set": [each if here == "/" else each.replace(here, "./") for each in sorted(settings.values())],
        "-k": sorted(selection.keywords),
        "--case": sorted(selection.cases),
        "--tag": sorted(selection.tags),
        "--where": selection.where,
        "--failed": selection.only is not None,
        "--strict": bool(options.strict),
        "--baseline": bool(options.baseline),
    }
    return {"--seed": options.seed or 0} | {flag: value for flag, value in given.items() if value}
