"""What decides which trials a study runs."""

from archlab.studies.storage import Trial


class Schedule:
    """This one adds none to those that the record has, and stops none."""

    def next_trial(self) -> Trial | None:
        """A trial that it has added to the record, or a pruned one to take up again; or None for now."""
        return None

    def should_stop(self, trial: Trial) -> bool:
        """Called once for each epoch of a trial but its last."""
        return False

    def ended(self, trial: Trial) -> None:
        pass
