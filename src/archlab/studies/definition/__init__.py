"""The study file, from text to a resolved study, and what may change on resuming."""

from archlab.studies.definition.settings import Resolved
from archlab.studies.definition.study import Study, resolve
from archlab.studies.definition.study_file import Overrides, StudyFile, StudySource

__all__ = ["Overrides", "Resolved", "Study", "StudyFile", "StudySource", "resolve"]
