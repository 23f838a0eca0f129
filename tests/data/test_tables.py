import numpy as np
import pandas as pd
import pytest

from fedimp_tff import data
from fedimp_tff.errors import InputError
from tests.data.samples import TABLE


@pytest.fixture
def load(tmp_path):
    def load_text(text, **options):
        content = text if isinstance(text, bytes) else text.encode()
        (tmp_path / "table.csv").write_bytes(content)
        return data.load(tmp_path / "table.csv", data.Options(**options))

    return load_text


HEADER, BODY = TABLE.split("\n", 1)
SAME_TABLE = {
    "semicolons and decimal commas": TABLE.replace(",", ";").replace(".", ","),
    "thousands marks": TABLE.replace("1200.5", '"1,200.5"'),
    "tabs": TABLE.replace(",", "\t"),
    "byte-order mark": "\ufeff" + TABLE,
    "CRLF": TABLE.replace("\n", "\r\n"),
    "blank rows": TABLE.replace("ill\n", "ill\n\n,,,,\n  \n"),
    "title": "Export of 2 May,,,,\n\n" + TABLE,
    "spaces": TABLE.replace(",", " , "),
    "header case": HEADER.upper() + "\n" + BODY,
    "cell case": TABLE.replace("2.5,yes", "2.5,YES"),
    "stray full stops": TABLE.replace("2.5,yes,well", "2.5,yes.,well."),
    "decomposed accents": TABLE.replace("ü", "u\u0308", 2),
    "a spelled-out gap": TABLE.replace("34,,", "34,n/a,"),
    "an empty last column": TABLE.replace("\n", ",\n"),
}


@pytest.mark.parametrize("variant", SAME_TABLE)
def test_a_table_as_spreadsheets_save_it(load, variant):
    assert load(SAME_TABLE[variant]).digest == load(TABLE).digest


def test_a_name_that_always_has_a_full_stop_keeps_it(load):
    assert "obs." in load(TABLE.replace("well", "obs.")).class_names


def test_parquet_and_other_encodings_give_the_same(load, tmp_path):
    expected = load(TABLE).digest
    frame = pd.read_csv(tmp_path / "table.csv", keep_default_na=False, na_values=[""])
    frame.to_parquet(tmp_path / "table.parquet")
    assert data.load(tmp_path / "table.parquet").digest == expected
    assert load(TABLE.encode("cp1252"), encoding="cp1252").digest == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            TABLE.replace("0.25", "lots"),
            "line 4, column 'dose': 'lots' is not a number",
        ),
        (
            TABLE.replace("yes,well", "yes,"),
            "line 7, column 'label': the cell is empty",
        ),
        (TABLE.replace("47,", ""), "line 4: 4 cells"),
        (TABLE.replace("label", "outcome"), "--label_column"),
        (TABLE.replace("age", "Dose"), "two columns called 'dose'"),
        (TABLE.encode("cp1252"), "--encoding"),
        ('x,label\n"1,234",a\n"2,500",b\n', "two ways"),
        ("day,label\n2024-01-02,a\n2024-01-03,b\n", "a date"),
        (HEADER + "\n", "no rows"),
    ],
)
def test_what_cannot_be_read_is_named(load, text, cause):
    with pytest.raises(InputError, match=cause):
        load(text)


def test_the_encoding_is_fitted_on_the_training_rows_alone(load):
    dataset = load(
        "id,x,kind,label,part\n1,1,a,NA,train\n2,3,b,ok,Train\n3,,,ok,train\n4,12,c,NA,test\n",
        split_column="part",
    )
    assert dataset.class_names == ("NA", "ok")
    # x and its gap flag; then the kinds empty, a and b.
    assert dataset.train.x.tolist() == [
        [-1, 0, 0, 1, 0],
        [1, 0, 0, 0, 1],
        [0, 1, 1, 0, 0],
    ]
    assert dataset.test.x.tolist() == [[10, 0, 0, 0, 0]]


def test_a_group_stays_on_one_side(load):
    rows = [f"{n // 4},{n // 4},{'ab'[n // 4 % 2]}" for n in range(200)]
    dataset = load(
        "\n".join(["patient,x,label", *rows]),
        group_column="patient",
        validation_fraction=0.2,
    )
    parts = [
        set(part.x[:, 0]) for part in (dataset.train, dataset.test, dataset.validation)
    ]
    assert [*map(len, parts), len(set.union(*parts))] == [32, 10, 8, 50]
    assert np.bincount(dataset.test.y).tolist() == [20, 20]
