"""Saved models: round trips, atomic writes, and rejection of invalid files."""

import datetime
import io
import json
import os
import pickle
import re
import stat
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ESTIMATORS, assert_close, make_estimator, make_regression_data
from sklearn.exceptions import NotFittedError

import modelrobust as mr

FIXTURES = Path(__file__).parent / "fixtures"
FORMULA = "a + log(a + 1) + I(b**2) + `made by`"


def make_table(rows=90):
    X, y = make_regression_data(rows)
    X["made by"] = np.resize(["温", "<b>", "r"], rows)
    X["t"] = pd.date_range("2024-01-01", periods=rows, freq="D", tz="Europe/Paris")
    return X.set_axis([f"run {k}" for k in range(rows)]), y.to_numpy()


@pytest.fixture
def saved_path(tmp_path):
    path = tmp_path / "fit.mrfit"
    mr.save(mr.ORMRR(model=FORMULA).fit(*make_table()), path)
    return path


def rewrite_member(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    changed = change(members[name])
    assert changed != members[name]
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in (members | {name: changed}).items():
            archive.writestr(member, content)


@pytest.mark.parametrize(
    "estimator",
    [
        *(make_estimator(kind, model=FORMULA, smooth_over=("a", "t")) for kind in ESTIMATORS),
        mr.ORMRR(bandwidth=np.array([0.2, 0.3, 1]), passes=np.int64(2)),
        mr.MRR(span=0.6, kernel="tricube", model=1),
        mr.DualModel(mean=mr.MRR(model=FORMULA), variance=mr.LinearModel(model="a")),
        mr.DualModel(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_estimator_round_trip(estimator, tmp_path):
    X, y = make_table()
    fit = estimator.fit(X, y, np.linspace(1, 2, len(y)))
    mr.save(fit, tmp_path / "fit")
    loaded, new = mr.load(tmp_path / "fit"), X.assign(a=X.a + 0.3)
    assert type(loaded) is type(fit)
    assert loaded.predict_frame(new).equals(fit.predict_frame(new))
    assert loaded.diagnostics().equals(fit.diagnostics())
    assert str(loaded.summary()) == str(fit.summary())
    assert np.array_equal(loaded.fit(X, y).fitted_, fit.fit(X, y).fitted_)
    assert [path.name for path in tmp_path.iterdir()] == ["fit"]


@pytest.mark.parametrize("grouped", [True, False])
def test_many_fits_round_trip(grouped, tmp_path):
    X, y = make_regression_data(20_000)
    groups = np.minimum(X.index // 40, 3) if grouped else None
    fits = mr.fit_many(mr.MRR(bandwidth=0.2), X, y if grouped else np.c_[y, y**2], groups)
    mr.save(fits, tmp_path / "fits")
    loaded = mr.load(tmp_path / "fits")
    assert loaded.table().equals(fits.table())
    assert np.array_equal(loaded.predict(X, groups), fits.predict(X, groups))
    mr.save(fits[1], tmp_path / "one")
    assert np.array_equal(mr.load(tmp_path / "one").predict(X), fits[1].predict(X))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(10, 0, -2, name="n"),
        pd.date_range("2024-03-30", periods=5, tz="Europe/Paris"),
        pd.period_range("2024-01", periods=5, freq="M"),
        pd.interval_range(0, 5),
        pd.MultiIndex.from_arrays([list("aabbc"), pd.to_timedelta(range(5))], names=["p", 1]),
        pd.date_range("1850-01-01", periods=5, tz="Europe/Paris").astype(object),
        pd.date_range("2024", periods=5, tz=datetime.timezone(-datetime.timedelta(minutes=210))),
        pd.CategoricalIndex(list("zyxwv"), list("zyxwvu"), ordered=True),
        pd.Index([2**53 + 1, None, 2**53, 0, 1], dtype="Int64"),
        pd.Index([2**64 - 1, 2**63, 2, 1, 0], dtype="uint64"),
        pd.Index([2**53 + 1, 0.5, 2**70, -1, 3], dtype=object),
        pd.Index([2**53 + 1, 0.5, 2, -1, 3], dtype=object),
        pd.Index([*pd.to_timedelta([-1, -(10**15) - 1, 10**18 + 1]), pd.NaT, "a"], dtype=object),
        pd.Index([Decimal("1.10"), b"\xff", datetime.date(2024, 1, 1), ("a", 1), np.inf]),
    ],
)
def test_row_labels_round_trip(index, tmp_path):
    X, y = make_regression_data(5)
    mr.save(mr.LinearModel().fit(X.set_axis(index), y.to_numpy()), tmp_path / "fit")
    actual = mr.load(tmp_path / "fit").diagnostics().index
    assert (actual.tolist(), actual.names) == (index.tolist(), index.names)
    assert actual.dtype == index.dtype


@pytest.mark.parametrize("use_arrow", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        [Decimal("0.1"), Decimal("0.10000000000000000001"), Decimal(10**25)],
        np.array([2**64 - 1, 2**64 - 2, 0], np.uint64),
        [-(2**63), 2**53, 2**53 + 1],
        [datetime.date(2024, 1, day) for day in (3, 1, 2)],
        [datetime.time(hour) for hour in (3, 1, 2)],
        pd.date_range("2024", periods=3, tz=datetime.timezone(datetime.timedelta(minutes=345))),
        pd.to_timedelta([1, -2, 3], "h"),
        pd.Categorical([3, 1, 2], [3, 2, 1], ordered=True),
        [b"a", b"\xff", b""],
        [True, False, True],
    ],
    ids=lambda values: type(values[0]).__name__,
)
def test_levels_and_keys_round_trip(values, use_arrow, tmp_path):
    X, y = make_regression_data(60)
    X = X.assign(label=pd.Series(values).take(np.arange(60) % 3).array)
    table = pytest.importorskip("pyarrow").Table.from_pandas(X) if use_arrow else X
    fit = mr.LinearModel(model="a + C(label)").fit(table, y.to_numpy())
    fits = mr.fit_many(mr.LinearModel(model="a"), table, y.to_numpy(), "label")
    mr.save(fit, tmp_path / "fit")
    mr.save(fits, tmp_path / "fits")
    assert np.array_equal(mr.load(tmp_path / "fit").predict(table), fit.predict(table))
    loaded = mr.load(tmp_path / "fits")
    assert [(type(key), key) for key in loaded] == [(type(key), key) for key in fits]
    assert_close(loaded.predict(table, "label"), fits.fitted_)


def test_truncated_damaged_and_foreign_files_are_errors(saved_path):
    content, foreign = saved_path.read_bytes(), io.BytesIO()
    np.savez(foreign, x=np.ones(3))
    flipped = bytearray(content)
    flipped[content.index(b"\x93NUMPY") + 200] ^= 1
    truncations = [content[:size] for size in range(0, len(content), 997)]
    for bad in [*truncations, bytes(flipped), foreign.getvalue(), pickle.dumps([1]), b"a,b\n1,2\n"]:
        saved_path.write_bytes(bad)
        with pytest.raises(ValueError, match="Cannot load"):
            mr.load(saved_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 3', "version 3.*upgrade"),
        ('"class": "ORMRR"', '"class": "os.system"', "not a saved model"),
        ('"smooth_columns": [0, 1]', '"smooth_columns": [0, 99]', "Cannot load"),
        ('"fitted": "arrays/4.npy"', '"fitted": "arrays/0.npy"', "Cannot load"),
    ],
)
def test_newer_and_inconsistent_files_are_errors(saved_path, old, new, message):
    rewrite_member(saved_path, "model.json", lambda text: text.replace(old.encode(), new.encode()))
    with pytest.raises(ValueError, match=message):
        mr.load(saved_path)


@pytest.mark.parametrize("location", ["parameter", "design", "column"])
def test_formula_in_file_executes_no_code(saved_path, location):
    marker = saved_path.with_name("marker")
    code = f"I(open({str(marker)!r}, 'w'))"

    def change(text):
        document = json.loads(text)
        parameters, design = document["object"]["parameters"], document["object"]["fit"]["design"]
        if location == "column":
            design["derived"][0]["expressions"] = [code]
        else:
            (parameters if location == "parameter" else design)["model"] = code
        return json.dumps(document)

    rewrite_member(saved_path, "model.json", change)
    with pytest.raises(ValueError, match=r"Cannot load.*formula"):
        mr.load(saved_path)
    assert not marker.exists()


def test_a_pickle_inside_a_file_is_not_loaded(saved_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (saved_path.with_name("marker"),)

    pickled = io.BytesIO()
    np.save(pickled, np.array([Marker()]), allow_pickle=True)
    rewrite_member(saved_path, "arrays/0.npy", lambda _: pickled.getvalue())
    with pytest.raises(ValueError, match="Cannot load"):
        mr.load(saved_path)
    assert not saved_path.with_name("marker").exists()


def test_interrupted_save_preserves_existing_file(saved_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    before = saved_path.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        mr.save(mr.LinearModel().fit(*make_regression_data()), saved_path)
    assert saved_path.read_bytes() == before
    assert list(saved_path.parent.iterdir()) == [saved_path]


def test_every_damaged_byte_is_rejected(tmp_path):
    path = tmp_path / "fit"
    mr.save(mr.LinearModel().fit(*make_regression_data(8)), path)
    content = path.read_bytes()
    for offset in [*range(0, len(content), 7), *range(len(content) - 100, len(content))]:
        damaged = bytearray(content)
        damaged[offset] ^= 1 << offset % 8
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="Cannot load"):
            mr.load(path)
    for damaged in [content + b"0", b"0" + content, content[:-1], content[:-64]]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="Cannot load"):
            mr.load(path)


def test_damaged_array_headers_of_format_1_are_rejected(tmp_path):
    content = (FIXTURES / "format1" / "gridded.mrfit").read_bytes()
    for header in re.finditer(rb"\x93NUMPY", content):
        damaged = bytearray(content)
        damaged[header.start() + 8] ^= 16  # the header's length
        (tmp_path / "fit").write_bytes(damaged)
        with pytest.raises(ValueError, match="checksum"):
            mr.load(tmp_path / "fit")


def test_save_keeps_mode_owner_and_symbolic_link(saved_path):
    owner = (
        (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), [os.getegid(), *os.getgroups()][-1])
    )
    os.chown(saved_path, *owner)
    saved_path.chmod(0o640)
    os.utime(saved_path, (0, 0))
    link = saved_path.with_name("link")
    link.symlink_to(saved_path)
    mr.save(mr.LinearModel().fit(*make_regression_data()), link)
    status = saved_path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (*owner, 0o640)
    assert status.st_mtime > 0
    assert link.is_symlink()
    assert type(mr.load(saved_path)) is mr.LinearModel


def test_save_syncs_the_file_and_then_the_directory(tmp_path, monkeypatch):
    path, calls = tmp_path / "fit", []

    def record_sync(descriptor):
        calls.append((stat.S_IFMT(os.fstat(descriptor).st_mode), path.exists()))

    monkeypatch.setattr(os, "fsync", record_sync)
    mr.save(mr.LinearModel().fit(*make_regression_data()), path)
    assert calls == [(stat.S_IFREG, False), (stat.S_IFDIR, True)]


@pytest.mark.parametrize("create", [os.mkfifo, os.mkdir])
@pytest.mark.parametrize("name", ["special", "link"])
def test_save_rejects_special_files(create, name, tmp_path):
    create(tmp_path / "special")
    (tmp_path / "link").symlink_to("special")
    with pytest.raises(OSError, match="not a regular file"):
        mr.save(mr.LinearModel().fit(*make_regression_data()), tmp_path / name)
    assert not (tmp_path / name).is_file()
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("base", [mr.MRR, mr.DualModel])
def test_save_rejects_subclasses(base, tmp_path):
    subclass = type(base.__name__, (base,), {})
    with pytest.raises(TypeError, match="subclass"):
        mr.save(subclass().fit(*make_regression_data()), tmp_path / "fit")
    assert not list(tmp_path.iterdir())


def test_only_a_fit_can_be_saved(tmp_path):
    with pytest.raises(NotFittedError):
        mr.save(mr.ORMRR(), tmp_path / "fit")
    with pytest.raises(TypeError, match="fitted modelrobust estimator"):
        mr.save({}, tmp_path / "fit")
    assert not list(tmp_path.iterdir())
