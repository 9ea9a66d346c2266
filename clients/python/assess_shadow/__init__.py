"""Runs new code beside old code without the caller noticing, and takes answers from `assess` after the switch."""

from ._assessor import AssessError, Assessor
from ._shadow import Shadow
from .assessment import Assessment

__all__ = ["AssessError", "Assessment", "Assessor", "Shadow"]
