"""Training speed. These need only PyTorch, torchvision and archlab's training layers."""

import argparse
from pathlib import Path

from benchmarks.measuring import machine
from benchmarks.training import recipes, speed

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.training", description=__doc__)
    parts = parser.add_subparsers(required=True)
    for run in (speed.step, speed.gpu):
        parts.add_parser(run.__name__, help=run.__doc__).set_defaults(run=run)
    for run in (recipes.recipe, recipes.few_steps, recipes.ranking):
        part = parts.add_parser(run.__name__.replace("_", "-"), help=run.__doc__)
        part.add_argument("sources", nargs="+", help="data sources, each as SOURCE or SOURCE=ROOT")
        part.add_argument("--keep", type=Path, help="a folder for finished runs, to resume from")
        part.set_defaults(run=run)
    options = vars(parser.parse_args())
    print(machine())
    options.pop("run")(**options)
