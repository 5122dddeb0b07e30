import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import cross_val_score

from skcde.model_selection import FewShotSplit

GROUPS = np.random.default_rng(0).permutation(np.repeat(list("abcd"), [9, 3, 4, 20]))
X = np.zeros((len(GROUPS), 1))


@pytest.mark.parametrize("convert", [np.asarray, list, pd.Series, pd.Categorical])
def test_each_large_group_is_partitioned_once(convert):
    splitter, groups = FewShotSplit(3), convert(GROUPS)
    splits = list(splitter.split(X, groups=groups))
    assert splitter.get_n_splits(groups=groups) == 3
    for label, (context, target) in zip("acd", splits, strict=True):
        assert len(context) == 3
        assert sorted([*context, *target]) == np.flatnonzero(label == GROUPS).tolist()


def test_the_seed_decides_the_context():
    def contexts(**options):
        return [
            c.tolist() for c, _ in FewShotSplit(3, **options).split(X, None, GROUPS)
        ]

    assert contexts() == contexts() != contexts(random_state=1)


@pytest.mark.parametrize("routing", [False, True])
def test_cross_val_score_fits_within_each_group(routing):
    y = np.unique(GROUPS, return_inverse=True)[1]
    groups = {"params": {"groups": GROUPS}} if routing else {"groups": GROUPS}
    with config_context(enable_metadata_routing=routing):
        errors = cross_val_score(
            DummyRegressor(),
            X,
            y,
            cv=FewShotSplit(3),
            scoring="neg_max_error",
            **groups,
        )
    assert errors.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("n_context", "groups", "message"),
    [
        (3, None, "needs `groups`"),
        (0, GROUPS, "n_context"),
        (20, GROUPS, "largest group has 20 rows"),
        (3, GROUPS[1:], "inconsistent"),
    ],
)
def test_bad_input_is_named(n_context, groups, message):
    with pytest.raises(ValueError, match=message):
        next(FewShotSplit(n_context).split(X, groups=groups))
