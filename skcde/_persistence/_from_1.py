"""From format 1, which knew only units and a support, to encoders and targets.

Its networks standardised y on their own, and knew no weights.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from ._migrations import Build, Fields, from_format

_CONDITIONAL = (
    "AdaptedEstimator DDE EpsilonKDE KCEF LSCDE MetaCDE MetaNN MixtureDensityNetwork "
    "NeuralProcess ResidualKCEF"
)
_N_DONORS = 20


def _encoder(units: Any, build: Build) -> Any:
    """Return an encoder that only standardises, and fills gaps from a normal law."""
    scores = ndtri(np.arange(0.5, _N_DONORS) / _N_DONORS)
    donors = np.tile(scores[:, None], len(units.mean))
    return build(
        "FeatureEncoder",
        units=units,
        donors=np.random.default_rng(0).permuted(donors, axis=0),
    )


@from_format(1, *_CONDITIONAL.split(), "Estimator")
def _estimator(fields: Fields, build: Build) -> None:
    if "y_units_" not in fields:
        return
    support, names = fields["support_"], fields["target_names_in_"]
    units = fields.pop("y_units_")
    fields["target_"] = build("Target", support=support, transform=units, names=names)
    fields["encoder_"] = _encoder(fields.pop("x_units_"), build)
    fields.update(
        resolution_=None, atoms_=np.empty(0), atom_model_=None, kept_features_=None
    )


@from_format(1, "MetaNetworks")
def _networks(fields: Fields, build: Build) -> None:
    fields["encoder"] = _encoder(fields.pop("x_units"), build)
    fields["target"] = build(
        "Target",
        support=fields.pop("support"),
        transform=fields.pop("y_units"),
        names=fields.pop("target_names"),
    )


@from_format(1, "Distribution")
def _distribution(fields: Fields, build: Build) -> None:
    models, X, support = (fields.pop(name) for name in ("_models", "_X", "_support"))
    target = build("Target", support=support, transform=fields.pop("_units"))
    inner = getattr(models[0], "model", models[0])
    inputs: tuple[np.ndarray, ...] = (X,)
    if hasattr(inner, "factors") or hasattr(inner, "index"):  # Offsets followed X.
        inputs = tuple(np.hsplit(X, [-inner.support.n_columns]))
    fields["_kind"] = build("Kind", support=support)
    fields["_rows"] = build(
        "DistributionRows",
        models=[build("ObservedModel", model=model, target=target) for model in models],
        model_of_row=fields.pop("_model_of_row"),
        inputs=inputs,
    )


@from_format(1, "ConformalRegion")
def _conformal_region(fields: Fields, build: Build) -> None:
    if "conformity_scores_" in fields:
        n = len(fields["conformity_scores_"])
        fields.update(conformity_weights_=np.ones(n), n_effective_=float(n))


@from_format(1, "ResidualChain")
def _chain(fields: Fields, build: Build) -> None:
    fields["factors"] = fields.pop("links")


@from_format(1, "LatentProcess")
def _latent_process(fields: Fields, build: Build) -> None:
    fields["floats_per_row"] = fields.pop("width")


def _gaussians(
    build: Build, means: np.ndarray, scales: np.ndarray, **others: Any
) -> Any:
    roots = scales[:, None] * np.eye(means.shape[1])
    degrees = np.full(len(means), np.inf)
    return build("BaseMeasure", means=means, roots=roots, degrees=degrees, **others)


@from_format(1, "MetaEnergy")
def _energy(fields: Fields, build: Build) -> None:
    old, parts = fields["log_base"], fields["log_base"].components
    scales = parts.widths[:, None] * np.ones(len(parts.period))
    fields["log_base"] = _gaussians(
        build, parts.centres, scales, weights=old.shares, period=parts.period
    )


@from_format(1, "TiltedFamily")
def _family_of_dde(fields: Fields, build: Build) -> None:
    old = fields["log_base"]
    sizes, bulk = [len(old.centres), 1, 1], old.bulk
    fields["log_base"] = _gaussians(
        build,
        np.vstack([old.centres, bulk.mean, bulk.mean]),
        np.repeat([old.bandwidth, 1.5 * bulk.scale, 4 + 0 * bulk.scale], sizes, axis=0),
        weights=np.repeat(np.divide([0.93, 0.06, 0.01], sizes), sizes),
        support=old.support,
    )


@from_format(1, "MixtureNetworkModel")
def _mixture_network(fields: Fields, build: Build) -> None:
    """Take the units of y into the last layer: logits, means, then log scales."""
    units, last = fields.pop("y_units"), fields["network"].layers[-1]
    ones = np.ones_like(units.scale)
    n_components = last.bias.value.size // (1 + 2 * len(ones))
    gain = np.r_[1, units.scale, ones].repeat(n_components)
    shift = np.r_[0, units.mean, np.log(units.scale)].repeat(n_components)
    last.weight.value = last.weight.value * gain
    last.bias.value = last.bias.value * gain + shift
    fields["floor"] = fields["floor"] * units.scale


@from_format(1, "RNADE")
def _rnade(fields: Fields, build: Build) -> None:
    if "model_" in fields:
        outer, inner = fields["x_units_"], fields["model_"].__dict__.pop("units")
        mean, scale = outer.restore(inner.mean), outer.scale * inner.scale
        fields["x_units_"] = build("Units", mean=mean, scale=scale)


@from_format(1, "DDEModel")
def _dde(fields: Fields, build: Build) -> None:
    fields["x_basis"] = fields.pop("x_bumps")


@from_format(1, "ForwardEmbedding", "TwoWayEmbedding")
def _embedding(fields: Fields, build: Build) -> None:
    fields["log_hyperparameters"] = fields.pop("dials")


@from_format(1, "TaskModel")
def _task_model(fields: Fields, build: Build) -> None:
    context = fields["context"]
    are_rows = isinstance(context, tuple)
    fields["context"] = (*context, np.ones(len(context[0]))) if are_rows else [context]


@from_format(1, "Forest")
def _drop_right_children(fields: Fields, build: Build) -> None:
    del fields["right"]


@from_format(1, "Location")
def _add_the_line(fields: Fields, build: Build) -> None:
    fields.update(
        line=None, pilot_stack=np.ones(1), stack=np.append(fields["stack"], 0)
    )


@from_format(1, "ResidualColumn")
def _rename_regression(fields: Fields, build: Build) -> None:
    fields["located"] = fields.pop("regression")


@from_format(1, "TiltBasis")
def _use_the_shared_base_measure(fields: Fields, build: Build) -> None:
    old = fields["base"]
    fields["base"] = build(
        "BaseMeasure",
        weights=old.weights,
        means=old.means[:, None],
        roots=old.scales[:, None, None],
        degrees=np.full(len(old.weights), np.inf),
        support=old.support,
    )
