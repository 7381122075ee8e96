"""Pools of units, and cases that need a unit or the machine to themselves."""

import pytest
from boards import PLUGIN, lab_fixture, suite, verdicts  # noqa: F401

# Each case waits for the other, so they pass only if they run at once.
TOGETHER = "once(f'at-{n}'); wait_for(f'at-{3 - n}')"
TIMED = {"expect": ["time.max < 60"]}


def test_each_unit_has_its_own_settings_and_they_work_at_once(lab):
    lab.pool(units=[4, 5], options={"port": "$(9000 + unit)"}, env={"BOARD": "b$unit"})
    cases = lab.run(suite(2, TOGETHER, timeout=30), jobs=2)
    assert {case["unit"]: case["result"] for case in cases} == {
        "4": {"target": "4", "port": 9004, "env": "b4"},
        "5": {"target": "5", "port": 9005, "env": "b5"},
    }
    assert lab.units() == {unit: {"description": "a fake board"} for unit in "45"}


def test_a_pool_of_a_host_plugin_has_one_worker_for_each_unit(lab):
    lab.define(rack={"plugin": "cpu", "units": 2, "env": {"GPU": "$unit"}})
    lab.project.kernels("def f(): time.sleep(0.02); return {'pid': os.getpid(), 'gpu': os.environ['GPU']}")
    case = {"name": "c", "matrix": {"n": {"from": 1, "to": 30}}, "run": {"cpu": {"call": "k.py:f"}}}
    seen = {(c["unit"], c["result"]["gpu"], c["result"]["pid"]) for c in lab.run(case | {"reference": "none"}, jobs=4)}
    assert len(seen) == len({unit for unit, gpu, _ in seen if unit == gpu})


def test_devices_shows_each_unit(lab):
    lab.pool()
    lab.touch("down-b")
    shown = lab.project.cli("devices", "rack", "-p", PLUGIN)
    assert [" ".join(line.split()) for line in shown.stdout.splitlines()] == [
        "rack[a] available: a fake board",
        "rack[b] not available: board b does not answer",
    ]
    assert shown.returncode == 1


def test_a_retry_goes_to_another_unit_and_its_pass_is_flaky(lab):
    lab.pool()
    do = "if n == 1 and once('failed'): wait_for('busy'); raise ValueError\n"
    do += "if n == 2: once('busy'); wait_for('failed'); time.sleep(0.3)"
    first, _ = lab.run(suite(2, do), retries=1, jobs=2)
    tried = [event["unit"] for event in lab.events("began") if "n=1" in event["began"]]
    assert (sorted(tried), first["unit"]) == (["a", "b"], tried[1])
    assert (first["status"], first["warnings"][0]["kind"]) == ("passed", "flaky")


def test_units_with_their_own_clocks_are_timed_at_once(lab):
    lab.pool(options={"timed_off_host": True})
    assert verdicts(lab.run(suite(2, TOGETHER, timeout=30, **TIMED), jobs=2)) == ["passed"] * 2


def test_a_timed_case_has_all_the_slots_of_its_unit(lab):
    lab.pool("a", slots=3, options={"timed_off_host": True})
    sleep = "time.sleep(0.03)"
    lab.run(suite(9, sleep, "before"), suite(3, sleep, "timed", **TIMED), suite(9, sleep, "after"), jobs=3)
    assert len(lab.events("ran")) == 21
    assert not [one for one, _ in lab.overlapping() if "timed" in one["ran"]]


@pytest.mark.parametrize("options", [{}, {"timed_off_host": True, "clock": "host"}])
def test_a_time_that_the_host_may_disturb_is_taken_with_the_machine_to_itself(lab, options):
    lab.pool(options=options)
    cases = lab.run(suite(6, "wait_for('opened-a'); wait_for('opened-b'); time.sleep(0.05)", **TIMED), jobs=2)
    counted = {event["ran"]: event for event in lab.events("ran")}
    assert verdicts(cases) == ["passed"] * 6
    assert not [one for one, _ in lab.overlapping() if one in counted.values()]


def test_a_timed_case_does_not_wait_for_the_end_of_another_devices_work(lab):
    lab.define(rack={"plugin": "board:a"}, other={"plugin": "board:b"})
    work = suite(
        400, "(LAB / 'timed').exists() or time.sleep(0.1)", "work", skip="$(None if device == 'rack' else 'elsewhere')"
    )
    timed = suite(
        2, "once('timed') if n == 2 else None", "timed", skip="$(None if device == 'other' else 'elsewhere')", **TIMED
    )
    lab.run(work, timed, devices=["rack", "other"], jobs=2)
    order = [event["ran"] for event in lab.events("ran")]
    assert order.index("s/timed[n=2]@other") < 200
    assert not lab.overlapping()
