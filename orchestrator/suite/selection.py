"""Applies the options that choose cases and set variables."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from orchestrator.expression import Scope
from orchestrator.model.errors import Place, Problem, refusal, suggest
from orchestrator.model.selection import Selection
from orchestrator.suite.conditions import Condition
from orchestrator.suite.template import Filter, Template
from orchestrator.suite.yaml_reader import parse_yaml


def variables_of(selection: Selection) -> dict[str, Any]:
    variables = {}
    for setting in selection.settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise refusal(Place("--set"), f"'{setting}' has no value; write NAME=VALUE")
        variables[name.strip()] = parse_yaml(os.fsencode(value), "--set")
    return variables


class Filters:
    """Chooses cases, and keeps track of the tags, keywords, ids and clauses of `--where` that have chosen none."""

    def __init__(self, selection: Selection, where: Condition | None) -> None:
        self._selection, self._where = selection, where
        self._cases = set(selection.cases)
        self._keywords = {keyword: keyword.lower() for keyword in selection.keywords}
        self.has_chosen = False  # any case at all, even one that `only` then leaves out
        self._unseen_cases, self._unseen_keywords = set(self._cases), dict(self._keywords)
        self._idle_cases, self._idle_keywords = set(self._cases), dict(self._keywords)
        self._idle_tags, self._idle_clauses = set(selection.tags), list(where.clauses if where else ())

    def for_sweep(self, template: Template, device: str) -> Filter | None:
        if not self._selection.is_filtered:
            return None
        keywords, cases, only, where = self._keywords.values(), self._cases, self._selection.only, self._where
        tagged = not self._selection.tags or not set(self._selection.tags).isdisjoint(template.tags)

        def keep(stem: str, scope: Scope) -> bool:
            id = f"{stem}@{device}"
            _strike_off(stem, id, self._unseen_cases, self._unseen_keywords)
            is_chosen = (
                tagged
                and (not cases or id in cases or stem in cases)
                and (not keywords or any(keyword in id.lower() for keyword in keywords))
                and (not where or where.selects(scope))
            )
            if is_chosen:
                self._record(stem, id, scope)
            return is_chosen and (only is None or id in only)

        return keep

    def _record(self, stem: str, id: str, scope: Scope) -> None:
        self.has_chosen = True
        _strike_off(stem, id, self._idle_cases, self._idle_keywords)
        if self._idle_tags:
            self._idle_tags.difference_update(scope["tags"])
        if self._idle_clauses:
            self._idle_clauses = [clause for clause in self._idle_clauses if not clause.may_hold(scope)]

    def check_cases(self, ids: Iterable[str]) -> None:
        """Once every case has been offered. `ids` are those of some cases, to suggest one from."""
        if self._unseen_cases:
            missing = min(self._unseen_cases)
            near = suggest(missing, ids)
            hint = near if near.endswith("?") else "; `orchestrator list` shows them all"
            raise refusal(Place("--case"), f"there is no case '{missing}'{hint}")

    def unmatched(self, templates: list[Template]) -> Iterator[Problem]:
        """The filters that no case meets, whatever the other filters are."""
        tags = dict.fromkeys(tag for template in templates for tag in template.tags)
        for tag in self._selection.tags:
            if tag not in tags:
                yield Problem(Place("--tag"), f"no case has the tag '{tag}'{suggest(tag, tags)}")
        for keyword in self._unseen_keywords:
            yield Problem(Place("-k"), f"no case's id holds '{keyword}'")

    def idle(self) -> Iterator[Problem]:
        """The filters that have added no case to the run."""
        for option, texts in (("--tag", self._idle_tags), ("-k", self._idle_keywords), ("--case", self._idle_cases)):
            for text in sorted(texts):
                yield Problem(Place(option), f"the other filters leave out every case that '{text}' selects")
        for clause in self._idle_clauses:
            yield Problem(clause.place, f"`{clause}` selects no case")


def _strike_off(stem: str, id: str, cases: set[str], keywords: dict[str, str]) -> None:
    """Removes those that this case meets."""
    if cases:
        cases.difference_update((stem, id))
    if keywords:
        for keyword in [keyword for keyword, lower in keywords.items() if lower in id.lower()]:
            del keywords[keyword]
