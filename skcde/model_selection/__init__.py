"""Cross-validation for few-shot problems."""

from ._few_shot import FewShotSplit

__all__ = ["FewShotSplit"]
