<?xml version="1.0" encoding="utf-8"?>
<testsuites name="accel-orchestrator" tests="6" failures="1" errors="0" time="0.235">
<testsuite name="stored" tests="6" failures="1" errors="0" skipped="2" time="0.079">
<testcase name="stored/right[n=1]@cpu" time="0.008601" classname="stored.right" />
<testcase name="stored/right[n=2]@cpu" time="0.000499" classname="stored.right" />
<testcase name="stored/wrong@cpu" time="0.056315" classname="stored.wrong"><failure type="mismatch" message="out: 2 of 8 elements are wrong, within [3..4]">out: 2 of 8 elements are wrong, within [3..4]
at [3]: got -7.95377254 (0xc0fe854e), expected 0 (0x00000000); off by 7.95, must be equal
at [4]: got -5.46460438 (0xc0aede0a), expected 0 (0x00000000); off by 5.46, must be equal
would pass with tolerance: {auto: 1.2e+46} or {atol: 8}

rerun: orchestrator run stored.yaml --case stored/wrong@cpu</failure></testcase>
<testcase name="stored/known@cpu" time="0.002048" classname="stored.known"><skipped type="skipped" message="xfail: it keeps negative values">it keeps negative values
out: 4 of 8 elements are wrong, within [1..7]
at [2]: got -7.66656685 (0xc0f55484), expected 0 (0x00000000); off by 7.67, must be equal
at [1]: got -6.29205036 (0xc0c9587a), expected 0 (0x00000000); off by 6.29, must be equal
at [7]: got -5.99373674 (0xc0bfccb1), expected 0 (0x00000000); off by 5.99, must be equal
would pass with tolerance: {auto: 1.1e+46} or {atol: 7.7}</skipped></testcase>
<testcase name="stored/later@cpu" time="0.000001" classname="stored.later"><skipped type="skipped" message="not written yet">not written yet</skipped></testcase>
<testcase name="stored/timed@cpu" time="0.011412" classname="stored.timed"><system-err>noisy: the median time is known only to within 11%, from 20 samples; stop other work on this machine, fix its clocks, or measure longer, with benchmark: {seconds: 0.005}</system-err></testcase>
</testsuite>
</testsuites>
