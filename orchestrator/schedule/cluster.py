"""Stands in for the supervisor when a run is on a Dask cluster: each of its workers runs one batch at a time."""

import contextlib
import itertools
import os
import queue
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from orchestrator.model.events import Event, Note
from orchestrator.model.result import Outcome, error
from orchestrator.process.channel import Assignment
from orchestrator.schedule.backlog import Backlog, Order, RemoteSource
from orchestrator.schedule.errand import Answer, Batch, HandedBack, Message, Outcomes
from orchestrator.schedule.host import Host, Link, Lost
from orchestrator.schedule.landing import Landing
from orchestrator.schedule.parcels import Piece
from orchestrator.schedule.supervisor import Finished, Limits

_TICK = 0.05
_ROLL_CALL = 0.5  # seconds between looks at the scheduler's list of workers
_MAX_HELD = 200_000  # cases, by all hosts together
_MAX_TRIES = 3  # of a worker that stays on the list although calls to it fail
_SETTLED_PER_TICK = 2000


@dataclass(eq=False)
class _Post:
    """What a host is doing, and what its devices have said."""

    host: Host
    idle_since: float | None = None
    lane: Backlog | None = None
    orders: dict[int, Order] = field(default_factory=dict)
    answers: dict[str, Answer] = field(default_factory=dict)

    def may_serve(self, lane: Backlog) -> bool:
        is_absent = lane.device in self.answers and self.answers[lane.device].unavailable is not None
        return not is_absent and (lane.device in self.host.resources or not lane.is_resource)


class Cluster:
    """`limits.jobs` is 0 for as many as each worker has threads. After `patience` seconds without one, it gives up."""

    def __init__(
        self,
        sources: Sequence[RemoteSource],
        link: Link,
        assignment: Assignment,
        limits: Limits,
        patience: float,
    ) -> None:
        self.lanes = [
            Backlog(device, [source for source in sources if source.device == device])
            for device in dict.fromkeys(source.device for source in sources)
        ]
        self._link, self._assignment, self._limits = link, assignment, limits
        self._patience, self._name = patience, os.urandom(8).hex()
        self.events: list[Event] = []
        self._mirror, self._landing = link.manifest.name, Landing(assignment)
        self._listed: Mapping[str, Any] = link.client.scheduler_info(n_workers=-1)["workers"]
        self._posts: dict[str, _Post] = {}
        self._tries: Counter[str] = Counter()
        self._broken: dict[str, str] = {}
        self._finished: list[Finished] = []
        self._stranded_since: float | None = None

    def run(self) -> Iterator[list[Finished]]:
        """Yields what has finished, at least every tick. Raises `ConnectionError` if the run cannot go on."""
        ended = threading.Event()
        threading.Thread(target=self._watch, args=[ended], daemon=True).start()
        try:
            while any(lane.waiting for lane in self.lanes) or any(post.lane for post in self._posts.values()):
                self._call_roll()
                self._hand_out()
                self._settle_unserved()
                self._listen()
                finished, self._finished = self._finished, []
                yield finished
        finally:
            ended.set()
            for post in self._posts.values():
                post.host.drop()

    def _watch(self, ended: threading.Event) -> None:
        while not ended.wait(_ROLL_CALL):
            with contextlib.suppress(Exception):  # the client's status tells of a lost scheduler
                self._listed = self._link.client.scheduler_info(n_workers=-1)["workers"]

    def _call_roll(self) -> None:
        if self._link.client.status not in ("running", "connecting"):
            raise ConnectionError("the loss of the scheduler")
        listed = self._listed
        for address in self._posts.keys() - listed.keys():
            self._lose(self._posts[address], "it has left the cluster")
        self._broken = {address: cause for address, cause in self._broken.items() if address in listed}
        for lane in self.lanes:
            lane.is_resource |= any(facts["resources"].get(lane.device, 0) >= 1 for facts in listed.values())
        for address in listed.keys() - self._posts.keys() - self._broken.keys():
            resources = listed[address]["resources"]
            if any(not lane.is_resource or lane.device in resources for lane in self.lanes):
                self._posts[address] = _Post(Host(address, listed[address], self._link))
        self._link.pause = max(_TICK, len(self._posts) / 50)

    def _hand_out(self) -> None:
        posts, wanted = list(self._posts.values()), set[str]()
        idle = sorted((post for post in posts if post.idle_since is not None), key=lambda post: post.idle_since or 0)
        takers = {lane: sum(post.may_serve(lane) and not post.lane for post in posts) for lane in self.lanes}
        for post in idle:
            lanes = [lane for lane in self.lanes if post.may_serve(lane) and lane.unavailable is None]
            # A device that few hosts have comes first.
            if lane := min((lane for lane in lanes if lane.waiting), key=takers.__getitem__, default=None):
                self._give(post, lane, min(-(-lane.waiting // takers[lane]), _MAX_HELD // len(posts)))
                takers |= {lane: takers[lane] - 1 for lane in lanes}
            else:
                wanted.update(lane.device for lane in lanes)
        self._link.wanted = frozenset(wanted)

    def _give(self, post: _Post, lane: Backlog, most: int) -> None:
        info = post.answers[lane.device].info if lane.device in post.answers else None
        orders = lane.take(most) if info or not lane.reads_info else []
        sweeps = [
            [source.remade(each.case, info) if info and source.reads_info else each.case for each in group]
            for source, group in itertools.groupby(orders, lambda order: order.source)
        ]
        post.lane, post.idle_since, post.orders = lane, None, {order.case.position: order for order in orders}
        assignment = self._assignment._replace(bundles=self._landing.has_room())
        limits = replace(self._limits, jobs=self._limits.jobs or post.host.threads)
        post.host.give(Batch(lane.device, sweeps, self._mirror, assignment, limits, self._name))

    def _settle_unserved(self) -> None:
        """A device that every host has turned down is not available. One that no host has tried is waited for."""
        stranded = []
        for lane in self.lanes:
            if lane.waiting and lane.unavailable is None and not any(x.may_serve(lane) for x in self._posts.values()):
                answers = {
                    x.host.name: x.answers[lane.device] for x in self._posts.values() if lane.device in x.answers
                }
                is_away = lane.info and not any(answer.info for answer in answers.values())  # with a host that was lost
                causes = [f"on {name}: {answer.unavailable}" for name, answer in answers.items() if answer.unavailable]
                if causes and not (self._broken or is_away):
                    lane.unavailable = "\n".join(sorted(causes)[:5])
                else:
                    stranded.append(lane.device)
            for order in lane.take(_SETTLED_PER_TICK) if lane.unavailable is not None else ():
                self._finish(order, lane.outcome_without_device(order))
        if not stranded or self._finished or any(post.lane for post in self._posts.values()):
            self._stranded_since = None
        elif self._broken:
            address, cause = next(iter(self._broken.items()))
            raise ConnectionError(f"the lack of a usable worker for {stranded[0]} ({address}: {cause})")
        elif self._stranded_since is None:
            self._stranded_since = time.monotonic()
            self._note(f"waiting up to {self._patience:g} s for a worker with {stranded[0]}")
        elif time.monotonic() - self._stranded_since > self._patience:
            raise ConnectionError(f"the lack of a worker with {stranded[0]} for {self._patience:g} s")

    def _listen(self) -> None:
        inbox = self._link.inbox
        with contextlib.suppress(queue.Empty):
            for number in range(inbox.maxsize):
                host, message = inbox.get(block=not (number or self._finished), timeout=_TICK)
                if (post := self._posts.get(host.address)) and post.host is host:  # a lost one's cases have moved on
                    self._hear(post, message)

    def _hear(self, post: _Post, message: Message | Lost) -> None:
        host, lane = post.host, post.lane
        if isinstance(message, Lost):
            self._tries[host.address] += 1
            if self._tries[host.address] >= _MAX_TRIES:
                self._broken[host.address] = message.cause
            self._lose(post, message.cause)
        elif lane is None:
            post.idle_since = time.monotonic()
        elif isinstance(message, Outcomes):
            self._tries[host.address] = 0
            for position, outcome in orjson.loads(message.encoded):
                self._finish(post.orders.pop(position), self._landing.checked(outcome | {"host": host.name}))
        elif isinstance(message, Event):
            self.events.append(message)
        elif isinstance(message, Piece):
            self._landing.add(message)
        elif isinstance(message, HandedBack):
            lane.put_back(map(post.orders.pop, message.positions))
        elif isinstance(message, Answer):
            if lane.reporter in (None, host) and message.info:
                lane.reporter, lane.info = host, message.info
            post.answers[lane.device] = message
            if message.unavailable is not None:
                self._note(f"{host.name} is set aside for {lane.device}: {message.unavailable.splitlines()[0]}")
        else:
            lane.put_back(post.orders.values())
            post.lane, post.orders, post.idle_since = None, {}, time.monotonic()

    def _lose(self, post: _Post, cause: str) -> None:
        host, orders = post.host, list(post.orders.values())
        host.drop()
        del self._posts[host.address]
        if host.address in self._broken:
            self._note(f"{host.name} is set aside: {cause}")
        elif orders:
            self._note(f"{host.name} was lost with {len(orders):,} cases to do: {cause}")
        for order in post.lane.put_back_lost(orders) if post.lane else ():
            message = f"{order.losses} Dask workers were lost while they had this case, the last with no other"
            self._finish(order, error("device", f"{message}\n{host.name}: {cause}"))

    def _note(self, text: str) -> None:
        self.events.append(Note(text))

    def _finish(self, order: Order, outcome: Outcome) -> None:
        self._finished.append(Finished(order.source, order.case, outcome))
