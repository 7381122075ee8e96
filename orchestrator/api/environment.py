"""What a run depends on apart from files: Python, the installed packages and the environment variables."""

import contextlib
import os
import re
import sys

import xxhash

from orchestrator.model.folders import is_installed

# Shells, terminals and CI services set these anew for each session or job. Secrets are left out as well.
_IGNORED = re.compile(
    r"_$|(OLD)?PWD$|SHLVL$|HOST(NAME)?$|DISPLAY$|LINES$|COLUMNS$|STY$|(COLOR)?TERM|TMUX|SSH_|DBUS_|XDG_SESSION|VSCODE_"
    r"|WINDOWID$|CI_|GITHUB_|GITLAB_|RUNNER_|ACTIONS_|BUILDKITE|JENKINS_|HUDSON_|SLURM|PYTEST_|SYSTEMD_|INVOCATION_ID$"
    r"|JOURNAL_STREAM$|BUILD_(ID|NUMBER|TAG|URL|DISPLAY_NAME)$|RUN_\w*URL$"
    r"|(\w*_)?(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|(API|ACCESS|PRIVATE|SECRET)_KEY(_ID)?)$"
)


def describe_environment() -> dict[str, str]:
    """A digest of each part, by a name that a message can use."""
    packages: list[str] = []
    for folder in filter(is_installed, sys.path):
        with contextlib.suppress(OSError):
            packages += [name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info"))]
    parts = {"Python": _digest(sys.version), "the set of installed packages": _digest(str(sorted(set(packages))))}
    here = os.getcwd().rstrip("/") or "."  # where the checkout lies does not matter
    for name, value in sorted(os.environ.items()):
        if not _IGNORED.match(name):
            # So few digits tell values apart, but cannot give one away.
            parts[f"${name}"] = _digest(value.replace(here, "."))[:4]
    return parts


def _digest(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(os.fsencode(text))
