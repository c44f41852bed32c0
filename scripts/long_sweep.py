"""The long form of `tests/test_sweep.py`. It lists every trial that fails and every call that is slow."""

import argparse
import os
import sys
import traceback
from collections import Counter
from pathlib import Path

from tests import sweep


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=sweep.NETWORKS, help="by default, all twenty")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=25, help="trials on each network")
    parser.add_argument("--max-work", type=float, default=1e9, help="the loosest max_work")
    parser.add_argument("--rows", type=int, default=12, help="the most readings in one call")
    parser.add_argument("--slow", type=float, default=30, help="seconds past which a call is listed")
    arguments = parser.parse_args()
    if not os.environ.get("TENSORSDP_DATA"):
        parser.error("set TENSORSDP_DATA to the folder of reference networks")
    endings, failures = Counter(), 0
    for seed in range(arguments.first, arguments.first + arguments.seeds):
        for name in arguments.networks:
            network = sweep.load(Path(os.environ["TENSORSDP_DATA"]), name)
            trial = sweep.random_trial(
                network, name, seed, most_work=arguments.max_work, most_rows=arguments.rows
            )
            try:
                sweep.run(trial)
            except Exception:
                failures += 1
                print(f"FAILED: {name}, seed {seed}\n{traceback.format_exc(limit=-6)}", flush=True)
            endings += trial.endings
            for call, seconds in trial.seconds.items():
                if seconds > arguments.slow:
                    print(f"slow: {name}, seed {seed}: {call} took {seconds:.0f} s", flush=True)
    for call in sorted({call for call, _ in endings}):
        print(f"{call}: {endings[call, 'answered']:,} answered, {endings[call, 'refused']:,} refused")
    print(f"{failures} of {arguments.seeds * len(arguments.networks):,} trials failed")
    print(f"{sweep.answered_share(endings):.0%} of the calls were answered")
    sys.exit(failures > 0 or sweep.answered_share(endings) < 1 / 3)


if __name__ == "__main__":
    main()
