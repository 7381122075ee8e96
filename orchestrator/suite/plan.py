"""Loads suites and checks every selected case, so that nothing is refused once a run has begun."""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import xxhash

from orchestrator.model.case import Case
from orchestrator.model.errors import Place, Refused, refusal, suggest
from orchestrator.model.selection import Selection
from orchestrator.model.shard import Shard
from orchestrator.plugin.registry import Registry
from orchestrator.suite.axes import MAX_CASES
from orchestrator.suite.conditions import Condition
from orchestrator.suite.dependencies import Mentions
from orchestrator.suite.document import CASE_NAMES, LAB_FILE
from orchestrator.suite.lab import NamedDevice, install_lab, note_unread_labs, note_unused_entries
from orchestrator.suite.nodes import Notes, Problems
from orchestrator.suite.search import find_suites
from orchestrator.suite.selection import Filters, variables_of
from orchestrator.suite.suite import Suite, check_device, load_suite
from orchestrator.suite.sweep import Sweep as Sweep
from orchestrator.suite.template import Template

_MAX_BAD_CASES = _GLANCE = 1000


@dataclass
class Plan:
    """The whole of a run, whichever shard of it is to be done here."""

    sweeps: list[Sweep]  # those that have selected cases, in suite order
    shard: Shard | None
    suite_files: list[str]
    mentions: Mentions
    tables: list[str]  # the CSV files, which count in the fingerprint only through the cases that they give
    # What was declared but has no effect in this run. It can grow while cases are made, as devices say what they are.
    notes: list[str] = field(default_factory=list)

    @property
    def total(self) -> int:
        return sum(sweep.count for sweep in self.sweeps)

    def mask(self) -> bytearray:
        """A 1 for each position that is to be done here."""
        return self.shard.mask(self.total) if self.shard else bytearray([1]) * self.total

    def narrowed(self, mask: bytearray) -> list[Sweep]:
        """The sweeps with only the cases that `mask` marks, which keep their positions."""
        parts = ((sweep, bytes(mask[sweep.first : sweep.first + sweep.count])) for sweep in self.sweeps)
        return [
            replace(sweep, count=wanted.count(1), wanted=wanted if 0 in wanted else None)
            for sweep, wanted in parts
            if 1 in wanted
        ]


def make_plan(selection: Selection, registry: Registry, *, to_count: bool = False) -> list[Sweep]:
    """The sweeps that have cases in the selection and its shard."""
    plan = load_plan(selection, registry, to_count=to_count)
    return plan.narrowed(plan.mask())


def load_plan(selection: Selection, registry: Registry, *, to_count: bool = False) -> Plan:
    """Raises `Refused` with every problem found. If sweeps are only `to_count`, just their first cases are checked."""
    shard = None if selection.shard is None else Shard.parse(selection.shard)
    problems, notes, lab = Problems(), Notes(), install_lab(selection.config, registry)
    for device in selection.devices:
        check_device(device, Place("--device"), registry)
    suites = _load(selection, registry, lab, problems, notes)
    templates = [template for suite in suites for template in suite.templates]
    _check_unique(templates, problems)
    where = None
    with problems.collect():
        problems.refuse_if_any()  # what follows would blame the options for what a broken suite lacks
        where = _check_options(selection, suites, templates)
    filters, is_rerun = Filters(selection, where), selection.only is not None
    sweeps = [
        Sweep(template, device, device not in suite.optional, filters.for_sweep(template, device), is_rerun)
        for suite in suites
        for template in suite.templates
        # A case that --device leaves with nowhere to run is reported as skipped, not dropped.
        for device in template.devices or selection.devices[:1]
    ]
    files, mentions = [file for suite in suites for file in suite.document.files], Mentions()
    mentions.paths |= dict.fromkeys(map(os.path.abspath, [*files, *[selection.config or LAB_FILE] * bool(lab)]))
    with problems.collect():
        _check_size(sweeps)
        _check_cases(sweeps, selection, problems, _GLANCE if to_count else None, mentions)
    problems.refuse_if_any()
    _check_devices(suites, sweeps, selection, notes)
    if not to_count and any(template.suite.overrides or template.matrix.where for template in templates):
        from orchestrator.suite.audit import check_conditions  # a suite without any starts sooner

        check_conditions(suites, lab, notes)
    if selection.is_filtered:
        _check_filters(filters, where, sweeps, notes)
    sweeps = [sweep for sweep in sweeps if sweep.count]
    _note_the_rest(sweeps, registry, mentions)
    note_unused_entries(lab, mentions.devices, notes)
    if selection.config is None:
        note_unread_labs((suite.document.files[-1] for suite in suites), notes)
    tables = [table for template in templates for table in template.matrix.tables()]
    return Plan(sweeps, shard, files, mentions, tables, notes.lines)


def _note_the_rest(sweeps: list[Sweep], registry: Registry, mentions: Mentions) -> None:
    """The files that are named outside the cases, or in them only once the device has said what it is."""
    groups: dict[tuple[str, str], list[Sweep]] = {}
    for sweep in sweeps:
        groups.setdefault((sweep.file, sweep.device), []).append(sweep)
    for (_, device), group in groups.items():
        mentions.devices[device] = None
        overrides = group[0].template.suite.overrides.get(device)
        for override in overrides.reading_info if overrides else ():
            for sweep in group if override.may_name_other_files else group[:1]:
                with contextlib.suppress(Refused):
                    mentions.add(override.changes(sweep.template.scope(device)))
    mentions.add([registry.setup(device) for device in mentions.devices])
    for plugin in registry.files:
        mentions.add_module(plugin)


def _load(
    selection: Selection, registry: Registry, lab: Mapping[str, NamedDevice], problems: Problems, notes: Notes
) -> list[Suite]:
    """A file that is reached twice is one suite, unless it is linked into a folder where its paths lead elsewhere."""
    files: dict[tuple[str, str], str] = {}
    for path in selection.paths:
        with problems.collect():
            for file in find_suites(path):
                files.setdefault((os.path.realpath(file), os.path.dirname(os.path.abspath(file))), file)
    suites, devices, variables = [], list(dict.fromkeys(selection.devices)), variables_of(selection)
    by_file: dict[str, list[Suite]] = {}
    for (real, _), file in files.items():
        with problems.collect():
            suite = load_suite(file, registry, lab, devices, variables, problems, notes)
            earlier = by_file.setdefault(real, [])
            if not any(_is_same(suite, other) for other in earlier):
                earlier.append(suite)
                suites.append(suite)
    return suites


def _is_same(suite: Suite, other: Suite) -> bool:
    """Of two ways to one file."""
    return all(one == another for one, another in itertools.zip_longest(_contents(suite), _contents(other)))


def _contents(suite: Suite) -> Iterator[str]:
    """All that a suite tests, without its name, which may be that of a link."""
    yield from map(os.path.realpath, suite.document.files)
    sweeps = [Sweep(template, device, True, None) for template in suite.templates for device in template.devices]
    _check_size(sweeps)
    without_links = functools.cache(_without_links)

    def resolved(value: Any) -> Any:
        if isinstance(value, dict | list | tuple):
            return list(map(resolved, value.items() if isinstance(value, dict) else value))
        return without_links(value) if isinstance(value, str) and os.path.isabs(value) else value

    for device, overrides in suite.templates[0].suite.overrides.items() if sweeps else ():
        for override in overrides.reading_info:  # These are in no case until the device has answered.
            with contextlib.suppress(Refused):
                yield repr(resolved(override.changes(suite.templates[0].scope(device))))
    for sweep in sweeps:
        for points, _ in sweep.template.factors(sweep.device):
            for case in sweep.template.cases(sweep.device, points=points):
                yield repr(resolved(case._replace(stem="", suite="")))  # As text, NaN equals itself and 1.0 is not 1.


def _without_links(path: str) -> str:
    """A linked file stays in its own folder, where it finds what it imports or includes."""
    folder, name = (path, "") if os.path.isdir(path) else os.path.split(path)
    return os.path.join(os.path.realpath(folder) if os.path.isdir(folder) else folder, name)


def _check_unique(templates: list[Template], problems: Problems) -> None:
    seen: dict[str, Template] = {}
    for template in templates:
        first = seen.setdefault(f"{template.suite.name}/{template.name}", template)
        if first is not template:
            way_out = "rename one" if first.suite is template.suite else "give one of the files another `suite:` name"
            problems.add(template.place, f"the case name '{template.name}' is repeated ({first.place}); {way_out}")


def _check_options(selection: Selection, suites: list[Suite], templates: list[Template]) -> Condition | None:
    variables = [name for suite in suites for name in suite.variables]
    for name in variables_of(selection).keys() - variables:
        raise refusal(Place("--set"), f"no suite has the variable '{name}'{suggest(name, variables)}")
    for device in selection.devices:
        if not any(device in template.devices for template in templates):
            raise refusal(Place("--device"), f"no case runs on '{device}': none has its plugin in its run")
    if selection.where is None:
        return None
    names = [*CASE_NAMES, *(name for template in templates for name in (*template.matrix.names, *template.constants))]
    return Condition(selection.where, Place("--where"), dict.fromkeys(names))


def _check_size(sweeps: list[Sweep]) -> None:
    total = 0
    for sweep in sweeps:
        matrix = sweep.template.matrix
        total += matrix.size(sweep.template.scope(sweep.device))
        if total > MAX_CASES:
            cause = f"there are more than {MAX_CASES:,} combinations; narrow the axes, or thin them with `sample`"
            raise refusal(matrix.place, cause)


def _check_cases(
    sweeps: list[Sweep], selection: Selection, problems: Problems, limit: int | None, mentions: Mentions
) -> None:
    """Counts and numbers each sweep's cases."""
    total = 0
    for template, group in itertools.groupby(sweeps, lambda sweep: sweep.template):
        if problems.are_enough():
            return
        with problems.collect():
            # --device may leave out the devices that a matrix is for.
            has_cases = bool(selection.devices and template.matrix.reads() & {"device", "plugin"})
            for sweep in group:
                sweep.first = total
                sweep.count = _count_checked(sweep, problems, limit, mentions)
                total += sweep.count
                has_cases = has_cases or _has_cases(sweep)
            if not has_cases:
                where = template.matrix.where
                cause = "`where` drops every combination" if where else "an axis has no values"
                problems.add(where[1] if where else template.matrix.place, f"this case expands to nothing: {cause}")


def _count_checked(sweep: Sweep, problems: Problems, limit: int | None, mentions: Mentions) -> int:
    """The cases that are checked show every value and file that the others have, so they also give the fingerprint."""
    count, blamed, ids = 1, set[Place](), xxhash.xxh3_64()

    def noted(case: Case) -> Case:
        ids.update(case.stem.encode(errors="surrogatepass"))
        mentions.add_case(case)
        return case

    if sweep.keep:
        count = _check_each(map(noted, sweep.cases()), problems, blamed)
    for points, size in () if sweep.keep else sweep.template.factors(sweep.device):
        checked = _check_each(map(noted, sweep.cases(points=itertools.islice(points, limit))), problems, blamed)
        count *= size if size is not None else checked + (sum(1 for _ in points) if limit else 0)
    sweep.digest = ids.hexdigest()
    return count


def _check_each(cases: Iterable[Case], problems: Problems, blamed: set[Place]) -> int:
    count = bad = 0
    for count, case in enumerate(cases, 1):  # noqa: B007
        for place, cause in case.problems:
            if place not in blamed:
                blamed.add(place)
                problems.add(place, f"{cause} (in {case.stem})" if case.axes else cause)
        if case.problems and ((bad := bad + 1) == _MAX_BAD_CASES or problems.are_enough()):
            break
    return count


def _check_devices(suites: list[Suite], sweeps: list[Sweep], selection: Selection, notes: Notes) -> None:
    """A device that is listed, but left without cases, would not even be opened."""
    busy = {sweep.device for sweep in sweeps if sweep.template.devices and _has_cases(sweep)}
    for suite in suites if busy else ():
        places = suite.document.top.places
        for device in suite.templates[0].suite.devices:
            if device in busy:
                continue
            if device in suite.optional:
                notes.add(places["optional_devices"], f"no case runs on '{device}'")
            else:
                place = Place("--device") if selection.devices else places["devices"]
                raise refusal(place, f"no case runs on '{device}': `where` or an axis leaves it none")


def _has_cases(sweep: Sweep) -> bool:
    """Whether or not the filters keep any."""
    return bool(sweep.count or any(sweep.template.matrix.points(sweep.template.scope(sweep.device))))


def _check_filters(filters: Filters, where: Condition | None, sweeps: list[Sweep], notes: Notes) -> None:
    """A filter that can select nothing is refused if others would hide that. Otherwise the exit status tells."""
    ids = (case.id for sweep in sweeps for case in sweep.template.cases(sweep.device))
    filters.check_cases(itertools.islice(ids, _GLANCE))
    templates = list(dict.fromkeys(sweep.template for sweep in sweeps))
    mistakes = list(filters.unmatched(templates))
    if where:
        from orchestrator.suite.spelling import Spelling

        mistakes += Spelling(templates, notes).mistakes(where)
    if mistakes and filters.has_chosen:
        raise Refused(*mistakes)
    for place, text in mistakes or (filters.idle() if filters.has_chosen else ()):
        notes.add(place, text)
