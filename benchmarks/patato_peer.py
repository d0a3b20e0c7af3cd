"""Time PATATO on one case, in an environment that has it. Other benchmarks run this."""

import json
import resource
import sys
import time

import numpy as np
import patato

case = np.load(sys.argv[1])
rf, pixels = case["rf"], int(case["pixels"])
rate, speed = 1e6 * float(case["rate_mhz"]), 1500.0
geometry = np.pad(case["positions_mm"] / 1000, ((0, 0), (0, 3 - case["positions_mm"].shape[1])))
shape = (pixels, pixels, int(case.get("slices", 1)))
field = tuple((side - 1) * float(case["spacing_mm"]) / 1000 for side in shape)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
backprojection = patato.ReferenceBackprojection(shape, field)
times = []
for frames in (rf[:1], rf):  # the first compiles
    start = time.perf_counter()
    np.asarray(backprojection.reconstruct(frames, rate, geometry, shape, field, speed))
    times.append(time.perf_counter() - start)
peak = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
print(json.dumps({"seconds": times[-1], "mb": peak}))
