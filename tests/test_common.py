"""Every estimator behaves as scikit-learn expects."""

import numpy as np
import pytest
from estimators import ALL, data_for, each, hasty, noisy_sine
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import skcde


@pytest.mark.filterwarnings("ignore::UserWarning")  # The checks use discrete targets.
@parametrize_with_checks([hasty(cls) for cls in ALL])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@each(ALL)
def test_searches_and_pipelines_with_routing_on_and_off(cls):
    model = Pipeline([("scale", StandardScaler()), ("density", hasty(cls))])
    data = data_for(model[-1], *noisy_sine(40))
    expected = cross_val_score(model, *data, cv=2, error_score="raise").mean()
    for routing in False, True:
        with config_context(enable_metadata_routing=routing):
            grid = {"density__random_state": [0]}
            search = GridSearchCV(model, grid, cv=2, n_jobs=2).fit(*data)
            assert_allclose(search.best_score_, expected, rtol=1e-5)
            assert np.isfinite(skcde.log_density(search, *data)).all()


@each(ALL)
def test_score_is_a_weighted_mean_and_fits_are_silent(cls, capsys):
    model = hasty(cls)
    data, weights = data_for(model, *noisy_sine(40)), np.arange(40)
    logs = model.fit(*data).log_density(*data)
    assert_allclose(model.score(*data), logs.mean())
    assert_allclose(
        model.score(*data, sample_weight=weights), np.average(logs, weights=weights)
    )
    assert capsys.readouterr() == ("", "")
