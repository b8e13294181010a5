import pytest

from archlab.data import DataSpec, audit


@pytest.fixture
def table(draw):
    def table(text, encoding="utf-8"):
        file = draw("i/1.png", "i/2.png", "i/3.png") / "labels.csv"
        file.write_bytes(text.encode(encoding))
        return file

    return table


@pytest.mark.parametrize(
    "text",
    [
        "path,label\ni/1.png,cat\ni/2.png,dog\ni/3.png,dog\n",
        "i/1.png,cat\ni/2.png,dog\ni/3.png,dog",
        "\ufeffClass;File Name\r\ndog;i\\3.png\r\n;\r\ncat;i\\1.png\r\ndog;i\\2.png\r\n",
        'Pets, 2024\n\nphoto,animal,\n"i/1.png", "cat",\n i/2.png ,dog ,\ni/3.png,dog,\n',
        "sep=\t\nimage\tcategory\ni/1.png\tcat\nimage\tcategory\ni/2.png\tdog\ni/3.png\tdog\n",
        ",filepath,width,label\n0,i/1.png,8,cat\n1,i/2.png,8,dog\n2,i/3.png,8,dog\n",
    ],
)
def test_a_table_is_read_however_it_was_saved(table, load, text):
    data = load(table(text))
    assert data.classes == ("cat", "dog")
    assert data.labels.tolist() == [0, 1, 1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_accents_are_the_same_in_each_usual_encoding(table, encoding):
    file = table("path;label\r\ni/1.png;caf\u00e9\r\ni/2.png;\u0153uf\r\n", encoding)
    assert audit(file)["classes"] == ["caf\u00e9", "\u0153uf"]


@pytest.mark.parametrize("header", ["path,label,split\n", "path,label,fold\n", ""])
def test_a_split_column_is_followed(table, header):
    report = audit(table(header + "i/1.png,1.0,Train\ni/2.png,2,train\ni/3.png,1,validation\n"))
    assert report["counts"] == {"train": {"1": 1, "2": 1}, "val": {"1": 1, "2": 0}}


@pytest.mark.parametrize("ten", ["10.0", "10,00", "1.0E+01", "\uff11\uff10"])
def test_a_number_is_one_class_however_it_is_written(table, ten):
    assert audit(table(f"path;label\ni/1.png;10\ni/2.png;2\ni/3.png;{ten}\n"))["classes"] == ["2", "10"]


def test_a_first_row_whose_id_is_missing_is_no_header(table):
    report = audit(DataSpec(source=table("id,breed\n9,pug\n1,pug\n2,fox\n3,fox\n"), label="breed"))
    assert (report["counts"], len(report["skipped"])) == ({"train": {"fox": 2, "pug": 1}}, 1)


def test_missing_files_and_unused_columns_are_reported(table):
    report = audit(table("path,label,age\ni/0,a,0\ni/1.png,a,0\ni/2.png,b,1\n"))
    assert [item["reason"] for item in report["skipped"]] == ["No such file or directory"]
    assert "not used: age" in report["notes"][0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\ni/1.png,cat\n\ni/2.png,\n", "labels.csv:4: the row 'i/2.png' has no label"),
        ("path,label,split\ni/1.png,cat,tset\n", "labels.csv:2: 'tset' is not a split"),
        ("path,label\ni/1.png,cat\ni/2.png,Cat\n", "labels.csv:3: 'Cat' is 'cat' on line 2"),
        ("path,label\ni/1.png,cat\ni/2.png,cat.\n", "labels.csv:3: 'cat.' is 'cat' on line 2"),
        ("path,label\ni/1.png,cat\ni/2.png,dog,big\n", "labels.csv:3: i/2.png, dog, big is too many cells"),
        ('path,label\ni/1.png,"cat\ni/2.png,dog\n', "unclosed quote"),
        ("path,age,breed\ni/1.png,3,pug\n", "which of path, age, breed is the label"),
        ("path,label\ni/1.png,cat\ni/2.png,#N/A\n", "labels.csv:3: '#N/A' is no name for a class"),
        ("path,label\ni/1.png,1\ni/2.png,NaN\n", "labels.csv:3: 'NaN' is no name for a class"),
        ("path,label\ni/1.png,cat\ni/2.png,cat\0\n", "is no name for a class"),
        (
            "path,label\ni/1.png,1\ni/2.png,1\ni/3.png,ca. 2\n",
            "labels.csv:4: 'ca. 2' stands alone among numbers",
        ),
        ("path,label\ni/1.png,2\ni/2.png,2\nTotal,4\n", "labels.csv:4: 'Total' is not an image's name"),
        ("id,label\n7,cat\n8,dog\n", "no row with an image file's name"),
        ("", "no row with an image file's name"),
        ("path,label\n7.png,cat\n8.png,dog\n", "such as '7.png', are not in"),
        ("path,label,split\ni/1.png,cat,test\ni/2.png,dog,test\n", "no training images"),
    ],
)
def test_a_doubtful_table_is_refused(table, refusal, text, message):
    assert message in refusal(table(text, "cp1252"))
