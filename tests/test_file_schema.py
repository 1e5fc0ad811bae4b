"""The schema covers every field, reads every format version, and checksums Dask records."""

import dataclasses
import json
import zipfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import modelrobust as mr
from modelrobust._data.variable import Variable
from modelrobust._formula.encoder import DerivedColumn, FeatureEncoder
from modelrobust._results.arrays import BatchFitArrays
from modelrobust._serialization import objects, records, schema
from modelrobust._serialization.migrations import FORMAT_VERSION
from modelrobust._specification.spec import Spec

FIXTURES = Path(__file__).parent / "fixtures"
VERSIONS = range(1, FORMAT_VERSION + 1)


def read_expected(version, name):
    """Fixtures were written by fixtures/write.py with the release of that version."""
    expected = pd.read_csv(FIXTURES / f"format{version}" / f"{name}.csv")
    return expected.assign(t=pd.to_datetime(expected.t)) if "t" in expected else expected


@pytest.fixture(scope="module")
def fits():
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 12))
    return mr.fit_many(mr.LinearModel(), x, y, np.arange(12) % 2)


def test_schema_covers_every_field():
    for cls, fields in [(Variable, schema.VARIABLE), (DerivedColumn, schema.DERIVED_COLUMN)]:
        assert {field.name for field in fields} == set(cls._fields)
    arrays = schema.list_arrays()
    for cls, fields in [
        (FeatureEncoder, schema.ENCODER),
        (Spec, schema.SPEC),
        (BatchFitArrays, arrays),
    ]:
        expected = {field.name for field in dataclasses.fields(cls)}
        expected -= {"nonlinear"}  # compiled again from the model
        assert {field.name for field in fields} == expected
    parameters = {field.name for field in schema.PARAMETERS} | set(schema.ESTIMATOR_PARAMETERS)
    assert parameters == {name for cls in schema.ESTIMATORS.values() for name in cls().get_params()}


def test_document_has_the_documented_keys(fits, tmp_path):
    mr.save(fits[0], tmp_path / "fit")
    with zipfile.ZipFile(tmp_path / "fit") as archive:
        document = json.loads(archive.read("model.json"))
    assert list(document) == ["format", "version", "object"]
    assert list(document["object"]) == ["class", "parameters", "fit"]


@pytest.mark.parametrize(
    ("version", "table_name"),
    [
        *product(VERSIONS, ["predictions", "formulas"]),
        *product(VERSIONS[1:], ["processes", "families"]),
    ],
)
def test_saved_files_predict_as_recorded(version, table_name, tmp_path):
    expected = read_expected(version, table_name)
    paths = [path for path in FIXTURES.glob(f"format{version}/*.mrfit") if path.stem in expected]
    assert len(paths) >= 5
    for path in paths:
        keys = ["sensor"] if path.stem == "ManyFits" else []
        mr.save(mr.load(path), tmp_path / "upgraded")
        for fit in (mr.load(path), mr.load(tmp_path / "upgraded")):
            np.testing.assert_allclose(fit.predict(expected, *keys), expected[path.stem], 1e-9)
            assert (fit.predict_frame(expected, *keys).se > 0).all()


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", ["dask_weighted", "dask_gridded"])
def test_dask_results_predict_as_recorded(version, name):
    dd = pytest.importorskip("dask.dataframe")
    expected = read_expected(version, "dask")
    results = dd.read_parquet(FIXTURES / f"format{version}" / name)
    restored = mr.distributed.restore(results.compute(), "sensor")
    np.testing.assert_allclose(restored.predict(expected, "sensor"), expected[name], 1e-9)
    actual = mr.distributed.predict(results, dd.from_pandas(expected, 1), "sensor").compute()
    np.testing.assert_allclose(actual.prediction, expected[name], 1e-9)


def test_damaged_records_are_rejected(fits):
    plan, (state, _) = records.pack_records(fits._estimator, fits._all)

    def damage(text):
        for offset, character in enumerate(text.rstrip("=")[:-1]):
            yield text[:offset] + ("2" if character == "1" else "1") + text[offset + 1 :]
            yield text[:offset]

    cases = [(each, state) for each in damage(plan)] + [(plan, each) for each in damage(state)]
    for damaged_plan, damaged_state in [*cases, (plan, None), (None, state)]:
        with pytest.raises(ValueError, match="Cannot read the stored fits"):
            records.unpack_records(damaged_plan, [damaged_state])


def test_one_schema_entry_adds_an_array(fits, monkeypatch):
    """New arrays of each layout round-trip in records, and older records get their defaults."""
    old_record = records.pack_records(fits._estimator, fits._all)
    added = {
        "extra_fit": np.array([1, 2]),
        "extra_row": np.arange(12.0)[None],
        "extra_values": np.array([7.0, 8, 9]),
        "extra_offsets": np.array([0, 1, 3]),
    }
    entries = (
        *schema.ARRAYS,
        schema.ArrayField("extra_fit", "fit", np.int64, default=lambda old: old["status"] + 5),
        schema.ArrayField("extra_row", "row", default=lambda old: old["response"][:0]),
        schema.ArrayField(
            "extra_values", "ragged", default=lambda _: [], offsets_key="extra_offsets"
        ),
    )
    extended = dataclasses.make_dataclass("Arrays", added, bases=(BatchFitArrays,), frozen=True)
    monkeypatch.setattr(schema, "ARRAYS", entries)
    monkeypatch.setattr(objects, "BatchFitArrays", extended)
    result = dataclasses.replace(fits._all, state=extended(**vars(fits._all.state), **added))

    plan, states = records.pack_records(fits._estimator, result)
    state = records.unpack_records(plan, states[::-1])[1].state
    assert state.extra_fit.tolist() == [2, 1]
    assert state.extra_row.tolist() == [[1, 3, 5, 7, 9, 11, 0, 2, 4, 6, 8, 10]]
    assert (state.extra_values.tolist(), state.extra_offsets.tolist()) == ([8, 9, 7], [0, 2, 3])
    state = records.unpack_records(*old_record)[1].state
    assert (state.extra_fit.tolist(), state.extra_row.shape) == ([5, 5], (0, 12))
    assert (state.extra_values.tolist(), state.extra_offsets.tolist()) == ([], [0, 0, 0])
