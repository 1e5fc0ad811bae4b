"""Generated formulas and column types give the same model as statsmodels."""

import warnings

import numpy as np
import pandas as pd
import pytest

import modelrobust as mr

smf = pytest.importorskip("statsmodels.formula.api")
pa = pytest.importorskip("pyarrow")
pl = pytest.importorskip("polars")

# The spellings of each column. A term uses at most one spelling of a column.
SPELLINGS = {
    "a": ["a", "a", "I(a ** 2)", "np.log(a)", "I(a > 2)", "C(a > 2)", "I((a < 1) | (a > 3))"],
    "b": ["b", "b", "I(b < 0)", "C(b < 0, Sum)", "I(on * b)", "I((lot == 'u') * b)"],
    "on": ["on", "on", "I(on)", "C(on)", "C(on, Sum)", "C(on, Treatment(True))", "I(on == False)"],
    "key": ["key", "C(key)", "np.sqrt(key)", "C(key, Treatment(5))", "C(key, Sum)"],
    "lot": ["lot", "C(lot)", "C(lot, Treatment('v'))", "C(lot, Sum('u'))", "C(lot, Treatment(-1))"],
    "dose": ["dose", "I(dose != 'mid')", "C(dose, Sum)", "C(dose, Treatment(reference='high'))"],
    "code": ["code", "C(code)"],
}
CONVERTERS = {
    "numpy": lambda X: X,
    "nullable": lambda X: X.convert_dtypes(),
    "pandas-arrow": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda X: X.astype({"on": object, "key": object, "lot": object}),
    "narrow": lambda X: X.astype({"key": np.uint8}),
    "arrow": pa.Table.from_pandas,
    "polars": lambda X: pl.from_pandas(X.astype({"code": str})).cast(
        {"dose": pl.Enum(["low", "mid", "high"]), "code": pl.Categorical}
    ),
}


def make_data(rng, row_count):
    doses = ["low", "mid", "high"]
    return pd.DataFrame(
        {
            "a": rng.uniform(0.5, 4, row_count),
            "b": rng.normal(size=row_count),
            "on": rng.random(row_count) < 0.5,
            "key": rng.choice([2, 5, 11], row_count),
            "lot": rng.choice(["u", "v", "w"], row_count),
            "dose": pd.Categorical(rng.choice(doses, row_count), doses, ordered=True),
            "code": pd.Categorical(rng.choice([1, 4, 6], row_count)),
        }
    )


def make_formula(rng):
    columns = rng.choice(list(SPELLINGS), 3, replace=False)
    defaults = {column: rng.choice(SPELLINGS[column]) for column in columns}
    terms = []
    for _ in range(rng.integers(1, 4)):
        first, *others = (
            defaults[column] if rng.random() < 0.7 else rng.choice(SPELLINGS[column])
            for column in rng.choice(columns, rng.integers(1, 4), replace=False)
        )
        for other in others:
            first = f"({first}){rng.choice([':', '*', '/'])}{other}"
        terms.append(first)
    return rng.choice(["", "", "0 + "]) + " + ".join(terms)


def index_by_name(names, values):
    keys = (frozenset(name.replace(" ", "").split(":")) for name in names)
    return dict(zip(keys, values, strict=True))


@pytest.mark.parametrize("seed", range(20 * len(CONVERTERS)))
def test_generated_formula_matches_statsmodels(seed):
    rng = np.random.default_rng(seed)
    convert = list(CONVERTERS.values())[seed % len(CONVERTERS)]
    formula, X, new = make_formula(rng), make_data(rng, 500), make_data(rng, 20)
    y = rng.normal(size=len(X)) + X.a.to_numpy()
    with warnings.catch_warnings(action="ignore"):  # some formulas have aliased terms
        actual = mr.LinearModel(model=formula).fit(convert(X), y)
    # statsmodels builds the matrix. Its own solver's rank threshold misses some aliased terms.
    reference = smf.ols(f"y ~ {formula}", pd.concat([X, new], ignore_index=True).assign(y=0.0))
    matrix, new_matrix = np.split(reference.exog, [len(X)])
    params, _, rank, _ = np.linalg.lstsq(matrix, y, rcond=1e-10)

    np.testing.assert_allclose(actual.fitted_, matrix @ params, atol=1e-7, err_msg=formula)
    np.testing.assert_allclose(actual.predict(convert(new)), new_matrix @ params, atol=1e-7)
    assert actual.edf_ == pytest.approx(rank)
    if len(actual.terms_) == len(params) == rank:
        expected = index_by_name(reference.exog_names, params)
        assert index_by_name(actual.terms_, actual.params_) == pytest.approx(expected, abs=1e-6)
