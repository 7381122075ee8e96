"""`--scheduler`: joins a run to a Dask cluster."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from orchestrator.api.preparation import Preparation
from orchestrator.model.errors import Place, refusal
from orchestrator.process.channel import Assignment
from orchestrator.process.digests import UNREADABLE, digest_of
from orchestrator.schedule.cluster import Cluster
from orchestrator.schedule.host import Link
from orchestrator.schedule.mirror import Manifest
from orchestrator.schedule.supervisor import Limits

_PATIENCE = "10 minutes"


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise refusal(Place("--scheduler"), "this needs Dask: pip install 'accel-orchestrator[cluster]'") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise refusal(Place("--scheduler"), f"there is no connection to {address}: {error}") from None
    with contextlib.closing(client):
        yield client


def on_cluster(client: Any, prepared: Preparation, assignment: Assignment, limits: Limits) -> Cluster:
    import dask.config
    import dask.utils

    dependencies, fingerprint = prepared.dependencies, prepared.header["fingerprint"]
    digests = zip(dependencies.files, fingerprint["files"].values(), strict=True)
    files = {file: _key(file, digest) for file, digest in digests if digest != UNREADABLE}
    link = Link(client, Manifest(fingerprint["release"], files, list(dependencies.folders)), _key)
    assignment = assignment._replace(
        plugins=tuple(os.path.abspath(each) if each.endswith(".py") else each for each in assignment.plugins),
        import_path=tuple(dependencies.import_path),
    )
    patience = dask.utils.parse_timedelta(dask.config.get("distributed.scheduler.no-workers-timeout") or _PATIENCE)
    return Cluster(prepared.to_run, link, assignment, limits, patience)


def _key(file: str, digest: str = "") -> str:
    return (digest or digest_of(file)) + "x" * os.access(file, os.X_OK)
