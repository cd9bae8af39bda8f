"""Print every table of docs/benchmarks.md."""

from benchmarks import cluster, files, library, machine, quality
from benchmarks.timing import print_results

if __name__ == "__main__":
    print(machine.describe(), end="\n\n")
    print_results(library.run())
    files.main()
    cluster.main()
    quality.main()
