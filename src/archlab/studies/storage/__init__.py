"""What a study's folder holds."""

from archlab.studies.storage.artifacts import ArtifactStore
from archlab.studies.storage.manifest import Manifest
from archlab.studies.storage.record import Record, Trial

__all__ = ["ArtifactStore", "Manifest", "Record", "Trial"]
