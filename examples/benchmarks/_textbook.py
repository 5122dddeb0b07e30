"""Linear models of counts, zeros and censored times, fitted by maximum likelihood.

Each function takes ``X, y, X_test, y_test`` and returns the test rows' log-likelihoods.
"""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression


def dummies(X, X_test):
    """Return both frames as standardised arrays, with text as indicators."""
    table = pd.get_dummies(pd.concat([X, X_test]), drop_first=True).to_numpy(float)
    train, spread = table[: len(X)], table[: len(X)].std(axis=0)
    table = (table - train.mean(axis=0)) / np.where(spread > 0, spread, np.inf)
    return table[: len(X)], table[len(X) :]


def _fitted(logs, A, y, B, y_test, level):
    """Return ``logs(linear predictor, shape, y)`` of the test rows at the optimum."""

    def at(free, rows, values):
        return logs(free[0] + rows @ free[2:], np.exp(free[1]), values)

    start = np.append(level, np.zeros(A.shape[1] + 1))
    return at(minimize(lambda free: -at(free, A, y).mean(), start).x, B, y_test)


def negative_binomial(X, y, X_test, y_test):
    def logs(predictor, size, counts):
        return stats.nbinom.logpmf(counts, size, size / (size + np.exp(predictor)))

    A, B = dummies(X, X_test)
    return _fitted(logs, A, y, B, y_test, np.log(y.mean()))


def _lognormal(predictor, spread, y):
    return stats.lognorm.logpdf(y, spread, scale=np.exp(predictor))


def lognormal_hurdle(X, y, X_test, y_test):
    (A, B), spent, spent_test = dummies(X, X_test), y > 0, y_test > 0
    chances = LogisticRegression().fit(A, spent).predict_log_proba(B)
    logs, level = chances[np.arange(len(B)), spent_test * 1], np.log(y[spent]).mean()
    test = B[spent_test], y_test[spent_test]
    logs[spent_test] += _fitted(_lognormal, A[spent], y[spent], *test, level)
    return logs


def lognormal_survival(X, y, X_test, y_test):
    def logs(predictor, spread, times):
        alive = stats.lognorm.logsf(times["low"], spread, scale=np.exp(predictor))
        died = _lognormal(predictor, spread, times["low"])
        return np.where(np.isinf(times["high"]), alive, died)

    A, B = dummies(X, X_test)
    return _fitted(logs, A, y, B, y_test, np.log(y["low"]).mean())
