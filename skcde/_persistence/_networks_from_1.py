"""From format 1, whose networks standardised y on their own and knew no weights."""

import numpy as np

from ._migrations import Build, Fields, from_format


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
