# yaml-language-server: $schema=../../schemas/suite.schema.json
# AMD's GEMM cost model, with its answers pinned. See docs/devices/origami.md.
devices: ["origami:gfx942", "origami:gfx950"]
include: [origami/_answers.yaml]
vars:
  close: 1e-12
  large: {m: 8192, n: 8192, k: 8192, batch: 1, dtype: f16, transpose: TN}
  small_tile: {mt: [32, 32, 256], mi: [16, 16, 16], occupancy: 1, workgroup_mapping: 6}
  tuned:
    mt: [128, 128, 32]
    mi: [16, 16, 16]
    occupancy: 2
    workgroup_mapping: 8
    grvw_a: 4
    grvw_b: 4
    gwvw_d: 4
    tensile: {depth_u: 32, global_split_u: 1, wave_num: 4, wave_group_m: 2, wave_group_n: 2, prefetch_global_read: 2}
  every_field:
    mt: [128, 128, 32]
    mi: [16, 16, 16]
    occupancy: 2
    workgroup_mapping: 8
    grvw_a: 8
    grvw_b: 4
    gwvw_d: 2
    vector_width_a: 4
    vector_width_b: 2
    tensile:
      depth_u: 64
      global_split_u: 2
      global_accumulation: 3
      local_split_u: 2
      direct_to_vgpr_a: true
      direct_to_vgpr_b: true
      wave_num: 8
      wave_group_m: 4
      wave_group_n: 1
      prefetch_global_read: 1
  shapes:
    - {m: 1024, n: 1024, k: 1024}
    - {m: 2048, n: 2048, k: 2048}
    - {m: 4096, n: 4096, k: 512}
    - {m: 512, n: 4096, k: 4096}

defaults:
  run: {origami: {hardware: &pinned "$(answers[device].hardware)"}}

cases:
  - name: select
    description: Only the size is needed. The rest is float16, TN and a batch of one.
    matrix: {m: [2048, 4096, 8192], pin: m$m}
    run: {origami: {problem: {m: $m, n: $m, k: $m}}}
    expect: &selected
      - result.config.mt == answers[device].selected[pin].mt
      - result.config.mi == answers[device].selected[pin].mi
      - abs(result.cycles / answers[device].selected[pin].cycles - 1) < close
      - abs(result.gflops / answers[device].selected[pin].gflops - 1) < close

  - name: sizes-from-csv
    matrix:
      size: {csv: origami/sizes.csv, columns: [m, n, batch, k]}
      pin: m$m
    run: {origami: {problem: {m: $m, n: $n, k: $k, batch: $batch, dtype: f16, transpose: TN}}}
    expect: *selected

  - name: batch
    description: GFLOP/s count the work of every member.
    run: {origami: {problem: {m: 2048, n: 2048, k: 2048, batch: 8}}}
    expect:
      - result.config.mt == answers[device].batch.mt
      - abs(result.cycles / answers[device].batch.cycles - 1) < close
      - abs(result.gflops / answers[device].batch.gflops_of_one - 8) < close

  - name: rank
    description: Within 1% of the fastest, arithmetic intensity decides, so a slower config may come first.
    matrix: {m: [1024, 2048, 4096, 8192], pin: m$m}
    run: {origami: {problem: {m: $m, n: $m, k: $m}}}
    expect:
      - 0 < result.ranked <= result.candidates
      - result.inversions == answers[device].inversions[pin]

  - name: top
    run: {origami: {problem: $large, top: 5}}
    expect:
      - len(result.ranking) == 5
      - all(result.ranking[i].mt == answers[device].first[i].mt for i in range(len(answers[device].first)))
      - >-
        all(abs(result.ranking[i].cycles / answers[device].first[i].cycles - 1) < close
        for i in range(len(answers[device].first)))

  - name: grid
    matrix:
      grid: [number_of_cus, min_resources, energy_aware, reduction_cost_aware, data_parallel, analytical, k_split_aware]
    run: {origami: {problem: $large, configs: [$small_tile], grid: $grid}}
    expect:
      - result.grid_size == answers[device].grid_size[grid]

  - name: reduction
    run: {origami: {problem: $large, configs: [$small_tile], grid: analytical}}
    expect:
      - result.reduction == "Tree"

  - name: tiles
    run: {origami: {problem: $large, configs: [$small_tile]}}
    expect:
      - result.tiles == (8192 // 32) ** 2

  - name: mapping
    run: {origami: {problem: $large, configs: [$small_tile], sk_grid: 100}}
    expect:
      - result.mapping == answers[device].mapping

  - name: hardware
    run: {origami: {problem: $large, configs: [$small_tile], print_hardware: true, hardware: null}}
    expect:
      - result.hardware == info.hardware
      - result.hardware.cus == answers[device].cus
      - sorted(result.instructions) == sorted(answers[device].instructions)

  - name: recommended-instruction
    where: device == "origami:gfx950"
    run:
      origami:
        problem: {m: 2048, n: 2048, k: 2048, dtype: bf16}
        hardware:
          cus: 304
          xcds: 12
          lds_capacity: 65536
          l2_capacity: 25165824
          clock_ghz: 2.1
          parallel_mi_cu: 4
          mem_perf_ratios: [1, 1, 1]
          mem_bw_per_wg_coefficients: [1, 1, 1]
    expect:
      - result.recommended_mi == [16, 16, 32]

  - name: tensile-fields
    description: "`result.config` is read back from the library. No field here has its default."
    run:
      origami:
        problem: $large
        mode: simulation
        configs: [$every_field]
    expect:
      - result.config == every_field

  - name: modes
    description: Estimation answers in cycles and simulation in seconds.
    matrix: {shape: $shapes, pin: $(m)x$(n)x$(k)}
    run: {origami: {problem: {m: $m, n: $n, k: $k}, configs: [$tuned], mode: estimation}}
    reference:
      run: {origami: {problem: {m: $m, n: $n, k: $k}, configs: [$tuned], mode: simulation, hardware: *pinned}}
    expect:
      - abs(result.cycles / answers[device].modes[pin].cycles - 1) < close
      - abs(reference.result.seconds / us / answers[device].modes[pin].microseconds - 1) < close
      - ("seconds" not in result and "cycles" not in reference.result)

  - name: custom-hardware
    matrix: {shape: $shapes, pin: $(m)x$(n)x$(k)}
    where: device == "origami:gfx942"
    run:
      origami:
        problem: {m: $m, n: $n, k: $k}
        configs: [$tuned]
        mode: estimation
        hardware: &custom
          cus: 304
          xcds: 8
          lds_capacity: 65536
          l2_capacity: 4000000
          clock_ghz: 1.5
          parallel_mi_cu: 1
          mem_perf_ratios: [1, 1, 1]
          mem_bw_per_wg_coefficients: [0, 0.015, 0]
    reference:
      run: {origami: {problem: {m: $m, n: $n, k: $k}, configs: [$tuned], mode: simulation, hardware: *custom}}
    expect:
      - abs(result.cycles / custom_modes[pin].cycles - 1) < close
      - abs(reference.result.seconds / us / custom_modes[pin].microseconds - 1) < close

  # These come last, since each change of `tie_band` takes a new worker.
  - name: rank-by-time
    matrix: {m: [2048, 4096, 8192], pin: m$m}
    run: {origami: {problem: {m: $m, n: $m, k: $m}, tie_band: 0}}
    expect:
      - result.inversions == 0
      - result.config.mt == answers[device].fastest[pin].mt
      - result.config.mi == answers[device].fastest[pin].mi
      - abs(result.cycles / answers[device].fastest[pin].cycles - 1) < close
      - abs(result.gflops / answers[device].fastest[pin].gflops - 1) < close

  - name: top-by-time
    run: {origami: {problem: $large, top: 5, tie_band: 0}}
    expect:
      - len(result.ranking) == 5
      - "[x.cycles for x in result.ranking] == sorted(x.cycles for x in result.ranking)"
      - "[x.mt for x in result.ranking[:2]] == [x.mt for x in answers[device].first_by_time]"
      - all(abs(result.ranking[i].cycles / answers[device].first_by_time[i].cycles - 1) < close for i in range(2))
