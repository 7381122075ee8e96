# What rocm-origami 0.0.3 answers when it is called directly: float16, TN, and every tile of every wave grid.
# They are for the sizes under `hardware`, which are no product's. `cus` is that of the target's default GPU.
vars:
  answers:
    "origami:gfx942":
      hardware: {cus: 228, lds_capacity: 65536, l2_capacity: 25165824, clock_ghz: 1.7}
      cus: 304
      instructions: [[16, 16, 16], [32, 32, 8], [4, 4, 4], [16, 16, 4], [32, 32, 4]]
      selected:
        m2048: {mt: [304, 64, 64], mi: [16, 16, 16], cycles: 63599.57042666667, gflops: 459213.44148818817}
        m4096: {mt: [128, 304, 64], mi: [16, 16, 16], cycles: 413844.3264, gflops: 564575.1457676622}
        m8192: {mt: [432, 352, 32], mi: [16, 16, 16], cycles: 2861956.840802813, gflops: 653108.9989095976}
      fastest:
        m2048: {mt: [64, 304, 64], mi: [16, 16, 16], cycles: 63352.60893333334, gflops: 461003.5498859024}
        m4096: {mt: [256, 304, 32], mi: [16, 16, 16], cycles: 410420.22869333334, gflops: 569285.343576427}
        m8192: {mt: [512, 304, 32], mi: [16, 16, 16], cycles: 2842223.5290400004, gflops: 657643.4781153675}
      first:
        - {mt: [432, 352, 32], cycles: 2861956.840802813}
        - {mt: [352, 432, 32], cycles: 2865978.7851228127}
        - {mt: [512, 304, 32], cycles: 2842223.5290400004}
      first_by_time:
        - {mt: [512, 304, 32], cycles: 2842223.5290400004}
        - {mt: [304, 512, 32], cycles: 2846245.47336}
      inversions: {m1024: 0, m2048: 1, m4096: 1, m8192: 1}
      batch: {mt: [512, 304, 32], cycles: 401070.5213475806, gflops_of_one: 72819.55680679242}
      grid_size:
        number_of_cus: 228
        min_resources: 228
        energy_aware: 228
        reduction_cost_aware: 227
        data_parallel: 65536
        analytical: 65536
        k_split_aware: 228
      mapping: {wgm: 4, wgmxcc: 8, wgmxccchunk: 0}
      modes:
        1024x1024x1024: {cycles: 41951.72891611818, microseconds: 36.88287353535353}
        2048x2048x2048: {cycles: 166740.302464, microseconds: 74.39025280668757}
        4096x4096x512: {cycles: 122320.31904, microseconds: 79.86316592685476}
        512x4096x4096: {cycles: 162679.38677333333, microseconds: 143.45399014141412}
    "origami:gfx950":
      hardware: {cus: 304, lds_capacity: 65536, l2_capacity: 33554432, clock_ghz: 2.1}
      cus: 256
      instructions: [[1, 1, 64], [16, 16, 32], [16, 16, 16], [32, 32, 16], [32, 32, 8]]
      selected:
        m2048: {mt: [128, 112, 128], mi: [16, 16, 32], cycles: 52511.08364862745, gflops: 687049.7194042007}
        m4096: {mt: [256, 224, 64], mi: [16, 16, 32], cycles: 204946.87539450979, gflops: 1408276.1775978347}
        m8192: {mt: [512, 432, 32], mi: [16, 16, 32], cycles: 1359525.5076823528, gflops: 1698367.853550477}
      fastest:
        m2048: {mt: [128, 112, 128], mi: [16, 16, 32], cycles: 52511.08364862745, gflops: 687049.7194042007}
        m4096: {mt: [256, 224, 64], mi: [16, 16, 32], cycles: 204946.87539450979, gflops: 1408276.1775978347}
        m8192: {mt: [512, 432, 32], mi: [16, 16, 32], cycles: 1359525.5076823528, gflops: 1698367.853550477}
      first:
        - {mt: [512, 432, 32], cycles: 1359525.5076823528}
        - {mt: [432, 512, 32], cycles: 1361733.633975686}
      first_by_time:
        - {mt: [512, 432, 32], cycles: 1359525.5076823528}
        - {mt: [432, 512, 32], cycles: 1361733.633975686}
      inversions: {m1024: 0, m2048: 0, m4096: 0, m8192: 0}
      batch: {mt: [256, 256, 64], cycles: 233714.7812015686, gflops_of_one: 154366.4679697112}
      grid_size:
        number_of_cus: 304
        min_resources: 304
        energy_aware: 304
        reduction_cost_aware: 302
        data_parallel: 65536
        analytical: 65536
        k_split_aware: 304
      mapping: {wgm: 6, wgmxcc: 8, wgmxccchunk: 0}
      modes:
        1024x1024x1024: {cycles: 41733.47661176471, microseconds: 23.938384197530862}
        2048x2048x2048: {cycles: 115469.95252078431, microseconds: 48.76841837037038}
        4096x4096x512: {cycles: 130370.59750149019, microseconds: 50.86498251851851}
        512x4096x4096: {cycles: 138549.1614807843, microseconds: 93.20418093827159}
  custom_modes:
    1024x1024x1024: {cycles: 104716646.6, microseconds: 36.88287353535353}
    2048x2048x2048: {cycles: 657741581.0, microseconds: 74.39025280668757}
    4096x4096x512: {cycles: 720993874.72, microseconds: 79.86316592685476}
    512x4096x4096: {cycles: 666570643.4, microseconds: 143.45399014141412}
