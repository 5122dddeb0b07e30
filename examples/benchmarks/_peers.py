"""NGBoost and zuko's networks behind ``fit`` and ``score``, for the benchmarks.

They need the ``benchmark`` extra. Each stops early on a fifth of the training rows.
"""

import copy

import numpy as np
from sklearn.model_selection import train_test_split


class NGBoost:
    """Natural gradient boosting of a normal distribution (Duan et al. 2020)."""

    def __init__(self, random_state):
        import ngboost

        self.random_state = random_state
        self.booster = ngboost.NGBRegressor(
            n_estimators=2000,
            learning_rate=0.04,
            early_stopping_rounds=30,
            verbose=False,
            random_state=random_state,
        )

    def fit(self, X, y):
        X, X_val, y, y_val = train_test_split(
            X, y, test_size=0.2, random_state=self.random_state
        )
        self.booster.fit(X, y, X_val=X_val, Y_val=y_val)
        return self

    def score(self, X, y):
        n_trees = self.booster.best_val_loss_itr + 1
        return float(np.mean(self.booster.pred_dist(X, max_iter=n_trees).logpdf(y)))


class Zuko:
    """zuko's mixture network ("GMM") or neural spline flow ("NSF")."""

    MAX_EPOCHS = 1000
    PATIENCE = 30
    BATCH_SIZE = 128

    def __init__(self, kind, random_state):
        import torch
        import zuko

        self.torch, self.zuko = torch, zuko
        self.kind, self.random_state = kind, random_state

    def fit(self, X, y):
        torch = self.torch
        torch.manual_seed(self.random_state)
        shape = {"features": 1, "context": X.shape[1], "hidden_features": (64, 64)}
        if self.kind == "GMM":
            self.net = self.zuko.mixtures.GMM(components=5, **shape)
        else:
            self.net = self.zuko.flows.NSF(transforms=2, **shape)
        X, X_val, y, y_val = train_test_split(
            X, y, test_size=0.2, random_state=self.random_state
        )
        optimiser = torch.optim.Adam(self.net.parameters(), lr=2e-3)
        best, best_epoch = -np.inf, 0
        for epoch in range(self.MAX_EPOCHS):
            for rows in torch.randperm(len(X)).split(self.BATCH_SIZE):
                rows = rows.numpy()
                optimiser.zero_grad()
                (-self._mean_log_density(X[rows], y[rows])).backward()
                optimiser.step()
            score = self.score(X_val, y_val)
            if score > best:
                best, best_epoch = score, epoch
                weights = copy.deepcopy(self.net.state_dict())
            elif epoch - best_epoch >= self.PATIENCE:
                break
        self.net.load_state_dict(weights)
        return self

    def score(self, X, y):
        with self.torch.no_grad():
            return float(self._mean_log_density(X, y))

    def _mean_log_density(self, X, y):
        X, y = (self.torch.tensor(a, dtype=self.torch.float32) for a in (X, y))
        return self.net(X).log_prob(y[:, None]).mean()
