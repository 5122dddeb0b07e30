"""From format 2 to the engine: each preset's old state, wrapped like a `Chain`."""

from ._migrations import Build, Fields, from_format


@from_format(2, "AutoCDE", "ResidualKCEF")
def _preset(fields: Fields, build: Build) -> None:
    if "model_" in fields:
        fields["model_"] = build(
            "RetiredModel",
            model=fields["model_"],
            encoder=fields.pop("encoder_"),
            target=fields["target_"],
            atoms=fields.pop("atom_model_"),
        )


@from_format(2, "DensityChain")
def _density_chain(fields: Fields, build: Build) -> None:
    if "model_" not in fields:
        return
    old, n_columns = fields["model_"], fields["n_features_in_"]
    schema = fields["schema_"] = old.schema or build(
        "Schema",
        names=list(fields.get("feature_names_in_", range(n_columns))),
        library="pandas",
        types=[build("ColumnType", name="")] * n_columns,
        labels={},
        originals={},
    )
    factors = [
        build(
            "EstimatorFactor",
            estimator=estimator,
            categorical=[i for i, j in enumerate(parents) if j in schema.labels],
        )
        for estimator, parents in zip(old.estimators, old.parents, strict=True)
    ]
    fields["model_"] = build(
        "Chain",
        factors=factors,
        parents=old.parents,
        order=old.order,
        labels=schema.labels,
    )
