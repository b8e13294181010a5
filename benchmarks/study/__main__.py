"""What a whole study costs. Run one at a time, on an idle machine."""

import argparse
from pathlib import Path

from benchmarks.measuring import machine
from benchmarks.study import commands, overhead, scale, startup, whole

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.study", description=__doc__)
    parts = parser.add_subparsers(required=True)
    parts.add_parser("overhead", help=overhead.__doc__).set_defaults(run=overhead.main)
    parts.add_parser("startup", help=startup.__doc__).set_defaults(run=startup.main)
    part = parts.add_parser("commands", help=commands.__doc__)
    part.add_argument("--only", dest="kinds", action="append", choices=commands.INPUTS)
    part.add_argument("--keep", type=Path, help="a folder for the inputs, which take minutes to make")
    part.set_defaults(run=commands.main)
    part = parts.add_parser("growth", help=scale.growth.__doc__)
    part.add_argument("--trials", type=int, default=5000)
    part.set_defaults(run=scale.growth)
    part = parts.add_parser("workers", help=scale.workers.__doc__)
    part.add_argument("--workers", dest="count", type=int, default=64)
    part.set_defaults(run=scale.workers)
    parts.add_parser("choices", help=scale.choices.__doc__).set_defaults(run=scale.choices)
    part = parts.add_parser("whole", help=whole.__doc__)
    part.add_argument("source", help="a data source of 10 classes, as SOURCE or SOURCE=ROOT")
    part.add_argument("--seeds", type=int, default=3)
    part.add_argument("--keep", type=Path, help="a folder for finished searches, to resume from")
    part.set_defaults(run=whole.main)
    options = vars(parser.parse_args())
    print(machine())
    options.pop("run")(**options)
