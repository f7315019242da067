"""Build plus search on the named workloads, beside the fastest of scikit-learn, intelex, faiss, SciPy and pykdtree."""

import argparse
from pathlib import Path

from harness import print_header, print_row
from race import racing
from workloads import WORKLOADS

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="where the data sets are")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    arguments = parser.parse_args()
    print_header("Work", "nearkin, s", "Fastest peer", "Its time, s", "Its share right", "Ratio")
    with racing(patience=1.5) as race:
        for name in arguments.only:
            outcome = race.run(WORKLOADS[name](arguments.folders))
            print_row([name, outcome.seconds, outcome.peer, outcome.peer_seconds, outcome.peer_right, outcome.ratio])
