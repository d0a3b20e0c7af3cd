version: 1
steps:
  - grid: {spacing_mm: 0.1}
  - das: {high_mhz: 7.0}
  - infer: {known_mua: {'1': 0.02}}
