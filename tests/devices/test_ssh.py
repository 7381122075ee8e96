"""The `command` device over a real sshd on 127.0.0.1. The board's files are in the folder `board`."""

import getpass
import os
import shutil
import socket
import subprocess
import time

import psutil
import pytest
import yaml
from manual import ROOT, blocks

SERVER = """
    ListenAddress 127.0.0.1:{port}
    HostKey {folder}/host
    AuthorizedKeysFile {folder}/user.pub
    PidFile none
    StrictModes no
    UsePAM no
    PasswordAuthentication no
    PermitUserRC no
    DisableForwarding yes
    SetEnv HOME={folder}
"""
CLIENT = """
    HostName 127.0.0.1
    Port {port}
    User {user}
    IdentityFile {folder}/user
    IdentitiesOnly yes
    IdentityAgent none
    HostKeyAlias board
    UserKnownHostsFile {folder}/known
    GlobalKnownHostsFile /dev/null
    KexAlgorithms curve25519-sha256
    BatchMode yes
"""
FIXED_PATHS = """
    devices:
      board:
        plugin: command
        options:
          placeholders: {address: board}
          probe: [ssh, "{address}", "true"]
          write:
            - [ssh, "{address}", rm, -f, BOARD/out.npz]
            - [scp, "{inputs}", "{address}:BOARD/in.npz"]
          read: [scp, "{address}:BOARD/out.npz", "{outputs}"]
          lost: [255]
"""
# A late program writes the right answer once an idle one lets it, and that one then waits for the answer.
PROGRAM = """
    #!/bin/sh
    cd "$(dirname "$0")"
    pause() { test -e stop && exit; sleep 0.05; }
    case $1 in
      right) echo >> launches; cp "$2" "$3" ;;
      nothing) ;;
      late) echo $$ > "late-$4"; until test -e "go-$4"; do pause; done; cp "$2" "$3"; rm "late-$4" ;;
      idle) for late in late-*; do touch "go-${late#late-}"; while test -e "$late"; do pause; done; break; done ;;
      loop) echo $$ > late-loop; while true; do cp "$2" next && mv next "$3"; pause; done 2>/dev/null ;;
      wait) until test -e "$3"; do pause; done ;;
      crash) kill -SEGV $$ ;;
      skip) echo no such mode; exit 77 ;;
      drop) kill -KILL $PPID ;;
    esac
"""
HEAD = """
devices: [board]
defaults: {op: copy, inputs: {x: {values: [1, 2, 3]}}, outputs: {x: {}}}
cases:
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Board:
    def __init__(self, project, sshd):
        self.project, self.folder, self._sshd = project, project.folder / "board", sshd
        keys = project.folder / "ssh"
        with socket.create_server(("127.0.0.1", 0)) as free:
            names = {"port": free.getsockname()[1], "folder": keys, "user": getpass.getuser()}
        project.write("ssh/server", SERVER.format(**names))
        project.write("ssh/client", CLIENT.format(**names))
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / key], check=True)
        project.write("ssh/known", f"board {(keys / 'host.pub').read_text()}")
        for tool in ("ssh", "scp"):
            self._script(f"bin/{tool}", f'#!/bin/sh\nexec {shutil.which(tool)} -F {keys}/client "$@"\n')
        self._script("board/infer", PROGRAM)
        self.use(FIXED_PATHS)

    def _script(self, name, text):
        (self.project.folder / self.project.write(name, text)).chmod(0o755)

    def start(self, *, sftp=True):
        options = ["-o", "Subsystem=sftp internal-sftp"] if sftp else []
        log = self.project.folder / self.project.write("ssh/log", "")
        self._server = subprocess.Popen([self._sshd, "-D", "-f", log.with_name("server"), "-E", log, *options])
        wait_until(lambda: "listening" in log.read_text() or self._server.poll() is not None)
        assert self._server.poll() is None, log.read_text()

    def stop(self):
        self._server.terminate()
        self._server.wait()

    def use(self, lab):
        self.project.write("orchestrator.yaml", lab.replace("BOARD", str(self.folder)))

    def case(self, mode, name=None, keys=""):
        """With `exec`, any shell does as bash does with a lone command."""
        words = f"exec, {self.folder}/infer, {mode}, {self.folder}/in.npz, {self.folder}/out.npz, {name or mode}"
        return f"- {{name: {name or mode}, run: {{command: {{launch: [ssh, '{{address}}', {words}]}}}}, {keys}}}\n"

    def run(self, *cases):
        self.cases = {case["name"]: case for case in self.project.run(HEAD + "".join(cases)).values()}
        return [case.get("kind", case["status"]) for case in self.cases.values()]

    def kill_run_during(self, case, name):
        """Gives the process on the board."""
        suite, started = self.project.write("killed.yaml", HEAD + case), self.folder / f"late-{name}"
        with subprocess.Popen([*self.project.command, "run", suite, "-o", "killed"]) as run:
            try:
                wait_until(lambda: started.exists() and started.read_text())
                process, workers = psutil.Process(int(started.read_text())), psutil.Process(run.pid).children(True)
            finally:
                run.kill()
        wait_until(lambda: all(map(has_ended, workers)))
        return process

    def launches(self):
        count = len((self.folder / "launches").read_text())
        (self.folder / "launches").unlink()
        return count


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def board(project, monkeypatch):
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (sshd and shutil.which("ssh")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("OpenSSH's server or client is not installed")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", 0o755, exist_ok=True)  # As root it needs this, which its service would make.
    board = Board(project, sshd)
    monkeypatch.setenv("PATH", str(project.folder / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("TMPDIR", str(project.folder / "ssh"))
    board.start()
    yield board
    (board.folder / "stop").touch()
    board.stop()


def use_the_manuals_recipe(board):
    """Gives a function from a mode of the program to a case."""
    lab, fragment = (
        block.text.replace("/tmp/kernels", f"{board.folder}/kernels").replace("root@board", "board")
        for block in blocks(ROOT / "docs/devices/command.md", "yaml")[1:]
    )
    board.use(lab + "      unsupported: [77]\n")
    if not has_terminals():
        fragment = fragment.replace("-tt, ", "")

    def case(mode):
        run = yaml.safe_load(fragment.replace("./infer", f"{board.folder}/infer {mode}"))
        return yaml.safe_dump([{"name": mode, **run}])

    return case


def has_terminals():
    """In some containers, an ordinary user's sshd may not give a terminal to the group `tty`, and so has none."""
    words = ["ssh", "-tt", "board", "true"]
    return os.geteuid() == 0 or subprocess.run(words, stdin=subprocess.DEVNULL).returncode == 0


def test_the_manuals_recipe_names_each_fault(board):
    cases = map(use_the_manuals_recipe(board), ["nothing", "crash", "skip", "right"])
    assert board.run(*cases) == ["missing-output", "crash", "skipped", "passed"]
    assert "SIGSEGV" in board.cases["crash"]["message"]
    assert board.cases["skip"]["message"] == "no such mode"
    assert (board.launches(), len(os.listdir(board.folder / "kernels"))) == (1, 1)


def test_the_manuals_recipe_ends_a_program_that_is_cut_off(board):
    if not has_terminals():
        pytest.skip("this user's sshd cannot give a terminal")
    case = use_the_manuals_recipe(board)
    process = board.kill_run_during(case("late"), "")
    wait_until(lambda: has_ended(process))
    assert (board.run(case("right")), board.launches()) == (["passed"], 1)


def test_the_late_output_of_a_timed_out_program_never_passes(board):
    cases = board.case("late", keys="timeout: 8"), board.case("idle"), board.case("right")
    assert board.run(*cases) == ["timeout", "missing-output", "passed"]
    assert (board.folder / "go-late").exists()


@pytest.mark.parametrize("removes_outputs", [True, False])
def test_nor_do_those_of_several_killed_runs(board, removes_outputs):
    if not removes_outputs:
        board.use(FIXED_PATHS.replace("rm, -f", "echo"))
    for name in "ab":
        board.kill_run_during(board.case("late", name), name)
    assert board.run(board.case("idle"), board.case("right")) == [
        "missing-output" if removes_outputs else "setup",
        "passed",
    ]
    assert not list(board.folder.glob("late-*"))


def test_nor_do_those_of_a_program_that_writes_in_a_loop(board):
    board.kill_run_during(board.case("loop"), "loop")
    assert board.run(board.case("wait")) in (["device"], ["setup"])


def test_launches_are_repeated_until_an_abort_or_a_day_has_passed(board):
    def launches():
        assert board.run(board.case("right")) == ["passed"]
        return board.launches()

    assert launches() == 1
    board.kill_run_during(board.case("late", "a"), "a")
    assert launches() == 2
    (marker,) = board.project.folder.glob("*.launch")
    os.utime(marker, (time.time() - 25 * 3600,) * 2)
    assert (launches(), marker.exists()) == (1, False)

    process = board.kill_run_during(board.case("late", "b"), "b")
    board.use(FIXED_PATHS + "          abort: ['false']\n")
    assert board.run(board.case("right")) == ["device"]
    board.use(FIXED_PATHS + f"          abort: [ssh, '{{address}}', kill, {process.pid}]\n")
    assert launches() == 1
    wait_until(lambda: has_ended(process))


@pytest.mark.parametrize("left_out", ["", "probe", "lost"])
def test_a_crash_on_the_board_is_the_programs(board, left_out):
    lines = [line for line in FIXED_PATHS.splitlines() if not line.strip().startswith(f"{left_out}:")]
    board.use("\n".join([*lines, "        reset: [touch, was-reset]"]))
    assert board.run(board.case("crash"), board.case("right")) == ["crash", "passed"]
    assert (board.launches(), (board.project.folder / "was-reset").exists()) == (1, False)


def test_a_dropped_connection_and_a_board_that_is_down_are_the_devices(board):
    assert board.run(board.case("drop")) == ["device"]
    assert len(list(board.project.folder.glob("*.launch"))) == 2
    board.stop()
    assert board.run(board.case("right")) == ["device"]
    assert "does not answer its probe" in board.cases["right"]["message"]


def test_a_board_without_sftp_is_not_lost(board):
    board.stop()
    board.start(sftp=False)
    assert board.run(board.case("right")) == ["setup"]
    assert "scp -O" in board.cases["right"]["message"]
    board.use(FIXED_PATHS.replace("scp,", "scp, -O,"))
    assert board.run(board.case("right"), board.case("nothing")) == ["passed", "missing-output"]


def test_the_manuals_quoting_keeps_words_whole(board):
    launch = """[ssh, board, printf, "'<%s>'", "'a b'", "''", "'x=(1,2)'"]"""
    (case,) = board.project.run(
        f"cases: [{{name: c, reference: none, run: {{command: {{launch: {launch}}}}}}}]"
    ).values()
    assert case["log"] == "<a b><><x=(1,2)>"
