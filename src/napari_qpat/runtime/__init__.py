"""How work runs: threads, clusters, devices, progress and memory."""
