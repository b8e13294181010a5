import csv
import shutil
import subprocess

import pytest

from archlab.dashboards.tables import formats
from archlab.workflows.report import publish
from tests.helpers import ablation

NAMES = ["a_b 50% & c", "=1+1", "[x] $y^2$ #3 {z}~", "*\\input{x} <i>|--"]


@pytest.fixture
def folder(simulated, runs):
    arms = {name: {"depth": 16 + 6 * index} for index, name in enumerate(NAMES)}
    design = {
        "arms": arms,
        "match": {"params": "k"},
        "margin": 1,
        "published": {"baseline": 5.1, "=1+1": "@cell"},
    }
    results = simulated.run(ablation(**design), dir=runs)
    publish(results, print)
    return results.folder


def test_names_stay_text_in_every_table(folder):
    with (folder / "ablation.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert (
        ",".join(list(rows[0])[:14])
        == "arm,n,params,convs,metric,mean,sd,delta,ci_low,ci_high,p_adjusted,verdict,test_mean,test_sd"
    )
    assert [row["arm"] for row in rows] == ["baseline", NAMES[0], "'=1+1", *NAMES[2:]]
    assert rows[2]["published"] == "'@cell"
    assert min(float(row["ci_low"]) for row in rows[1:]) < 0
    assert ",=1+1" not in (folder / "trials.csv").read_text()

    lines = [line for line in (folder / "ablation.md").read_text().splitlines() if line.startswith("|")]
    assert len({line.replace("\\|", "").count("|") for line in lines}) == 1
    assert r"\<i\>" in lines[-1]

    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex")
    paper = r"""\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}
        \input{ablation} \noindent\resizebox{\linewidth}{!}{\input{ablation-tabular}\unskip} \end{document}"""
    (folder / "paper.tex").write_text(paper)
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stdout.decode()
    assert r"\newlabel{tab:a-ablation}" in (folder / "paper.aux").read_text()
    assert b"Overfull" not in done.stdout
    assert r"a\_b 50\% \& c" in (folder / "ablation.tex").read_text()


def test_numbers():
    assert [formats.count(n) for n in (999, 77_850, 175_066, 999_900, 36_479_194)] == [
        "999",
        "77.8k",
        "175k",
        "1.00M",
        "36.5M",
    ]
    assert formats.fixed(-0.001, signed=True) == "+0.00"
