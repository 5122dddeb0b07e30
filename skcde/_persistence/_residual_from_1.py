"""How the parts of `ResidualKCEF` changed from one format to the next."""

import numpy as np

from ._migrations import Build, Fields, from_format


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
