"""Write ``format_2_parts.pickle.gz``: models with parts that only some data call for.

Like ``format_2.pickle.gz``, the file is never made again.
"""

import gzip
import pickle

import numpy as np
from make_format_2 import HERE, hasty, record, rows

import skcde


def chains():
    rng = np.random.default_rng(0)
    loan = rng.integers(20, 120, 600)
    price = loan + rng.uniform(0, 40, 600)
    price = np.where(rng.random(600) < 0.5, np.ceil(price / 10) * 10, np.ceil(price))
    term = np.where(rng.random(600) < 0.6, 12 * rng.integers(1, 5, 600), loan // 2)
    for label, table in {
        "total and excess": np.c_[loan, price],
        "heaps": np.c_[rng.normal(size=600), term],
        "levels": np.c_[loan, np.log(1 + rng.poisson(loan / 40))][:200],
    }.items():
        chain = skcde.DensityChain(infer_types=True, random_state=0)
        yield label, chain.fit(table), (table,)


def others():
    rng = np.random.default_rng(0)
    task, centres = np.arange(30).repeat(10), rng.normal(size=30).repeat(10)
    X = np.c_[task, centres + rng.normal(size=300)]
    y = np.exp(centres + 0.3 * rng.normal(size=300))
    yield "skewed tasks", hasty(skcde.MetaCDE, task_column=0).fit(X, y), (X, y)
    y = 4.0 * (rng.random(300) < 0.5) + rng.normal(0, 0.4, 300)
    yield "tasks of two modes", hasty(skcde.MetaCDE, task_column=0).fit(X, y), (X, y)
    X, y = rows(40)
    line = np.c_[y, y + 0.01 * X[:, 1]]
    yield "correlated", skcde.NystromKEF(10, random_state=0).fit(line), (line,)
    laws = hasty(skcde.LSCDE).fit(X, y).predict_distribution([[np.nan, 0]] * 3)
    yield "an unseen gap", laws, (y,)


if __name__ == "__main__":
    assert skcde.__version__ == "0.2.0"
    saved = {
        f"{type(thing).__name__}, {label}": record(thing, data)
        for part in (chains, others)
        for label, thing, data in part()
    }
    path = HERE / "format_2_parts.pickle.gz"
    path.write_bytes(gzip.compress(pickle.dumps(saved, protocol=5), mtime=0))
    print(f"{len(saved)} objects, {path.stat().st_size / 1e6:.2f} MB")
