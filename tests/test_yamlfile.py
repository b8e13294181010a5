import pytest

from archlab import InputError
from archlab.config import yamlfile


def parse(text):
    return yamlfile.parse(text, lambda line: f"f:{line}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lr: 1e-3", {"lr": 0.001}),
        ("a: no\nb: 010\nc: 2027-01-02\nd: 1_000", {"a": "no", "b": 10, "c": "2027-01-02", "d": 1000}),
        ("block: [B(3,3), B(1,3,1)]", {"block": ["B(3,3)", "B(1,3,1)"]}),
        ("block: [b(3, 3), 'B(1)']", {"block": ["b(3,3)", "B(1)"]}),
        ("{block: B(3,1,1,3), k: 2}", {"block": "B(3,1,1,3)", "k": 2}),
        ("{B(3,1): {block: B(3,1)}}", {"B(3,1)": {"block": "B(3,1)"}}),
        ("a: &x {k: 1, l: 2}\nb: {<<: *x, k: 3}", {"a": {"k": 1, "l": 2}, "b": {"k": 3, "l": 2}}),
        ("a: !!python/name:os.system x", {"a": "x"}),
        ("", None),
    ],
)
def test_values(text, expected):
    assert parse(text).data == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(encoding):
    document = parse("name: café\r\nspace:\r\n  - k: 2\r\n".encode(encoding))
    assert document.data == {"name": "café", "space": [{"k": 2}]}
    assert document.origin(("space", 0, "k")) == "f:3"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n  k: 1\n  k: 2", "f:3: a.k: this key repeats f:2"),
        ("a:\n\tk: 1", "f:2: .*use spaces"),
        ("a: [1, 2\nb: 3", "f:2: this is not valid YAML.*line 1"),
        ("name: café".encode("cp1252"), "save it as UTF-8"),
        ("a:\xa01\nb: 2", "no-break spaces"),
        ("a: 1\n---\nb: 2", "not valid YAML"),
    ],
)
def test_errors_name_the_line(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize("text", [BOMB, "[" * 100_000, "a: &a [*a]", "a: &a {<<: *a}", "#" * 10**6], ids=len)
def test_limits(text):
    with pytest.raises(InputError, match="limit"):
        parse(text)
