"""Every benchmark. `python -m benchmarks --help` lists the names that run only some."""

from benchmarks import awkward, cluster, default, files, library, quality, service, text, wide
from benchmarks.runner import main

if __name__ == "__main__":
    modules = (default, quality, awkward, text, wide, service, library, files, cluster)
    main([part for module in modules for part in module.PARTS])
