"""The manual's examples run, its links lead somewhere, and its reference is current."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import jsonschema
import pytest
from typer.testing import CliRunner

import archlab
from archlab.cli import app
from archlab.config import yamlfile

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    """Each block's language and text, and the last file name ahead of it."""
    text = page.read_text("utf-8")
    for block in re.finditer(rf"```({'|'.join(languages)})\n(.*?)```", text, re.DOTALL):
        yield block[1], block[2], ["", *re.findall(r"`(\w+\.yaml)`", text[: block.start()])][-1]


def command(line):
    result = CliRunner().invoke(app, shlex.split(line, comments=True)[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def editor():
    jsonschema.Draft202012Validator.check_schema(archlab.study_schema())
    return jsonschema.Draft202012Validator(archlab.study_schema())


def test_the_first_study(no_ray, runs, monkeypatch, capsys):
    monkeypatch.chdir(runs.parent)
    for language, text, file in blocks(ROOT / "docs/first-study.md", "yaml", "sh", "python"):
        if language == "yaml":
            Path(file).write_text(text)
        elif language == "sh":
            assert all(map(command, text.splitlines()))
        else:
            exec(text, {})
    assert len(archlab.load("runs/widths").trials) == 6
    assert re.search(r"depth=16 .*(better|worse|inconclusive)", capsys.readouterr().out)


@pytest.mark.parametrize("page", ["studies.md", "data.md", "models.md"])
def test_python_examples(page, no_ray, runs, monkeypatch):
    monkeypatch.chdir(runs.parent)
    [(_, text, _)] = blocks(ROOT / "docs" / page, "python")
    exec(text, names := {})
    assert names.keys() & {"results", "images", "detector"}


def test_study_examples_plan_and_pass_an_editor(editor, tmp_path):
    shutil.copy(ROOT / "examples/own_family/separable.py", tmp_path)
    studies = [
        text
        for page in PAGES
        for _, text, _ in blocks(page, "yaml")
        if re.search("(?m)^(space|ablation):", text)
    ]
    assert len(studies) >= 8
    for text in studies:
        (file := tmp_path / "study.yaml").write_text(text if "data:" in text else f"data: digits\n{text}")
        assert archlab.plan(file).candidates
        editor.validate(yamlfile.read(file).data)


def test_describe_examples(monkeypatch):
    monkeypatch.chdir(ROOT)
    lines = [
        line for page in PAGES for line in re.findall("(?m)^    archlab describe.*", page.read_text("utf-8"))
    ]
    assert len(lines) >= 3
    assert all("MACs" in command(line) for line in lines)


def test_an_editor_passes_the_ready_made_studies_and_marks_mistakes(editor):
    for file in ROOT.glob("studies/*.yaml"):
        editor.validate(yamlfile.read(file).data)
    for space in (
        {"dept": 16},
        {"dropout": ["none", "inside"]},
        {"k": {"min": 1}},
        {"k": 0},
        {"trainer.lr": "x"},
    ):
        assert not editor.is_valid({"data": "digits", "space": [{"family": "wrn", **space}]})
    assert not editor.is_valid({"data": "digits", "space": "tiny", "search": {"trails": 3}})


def test_the_reference_is_current():
    reference = runpy.run_path(str(ROOT / "docs/reference.py"))
    assert reference["FILE"].read_text("utf-8") == reference["page"](), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall("(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
