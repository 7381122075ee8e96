defaults: {op: relu, inputs: {x: {shape: [8]}}}
cases:
  - {name: right, matrix: {n: [1, 2]}, inputs: {x: {shape: [$n]}}}
  - {name: wrong, run: {cpu: {call: "kernels.py:wrong"}}}
  - {name: known, xfail: it keeps negative values, run: {cpu: {call: "kernels.py:wrong"}}}
  - {name: later, skip: not written yet}
  - {name: timed, benchmark: {seconds: 0.001}}
