"""A runner, which hands jobs to an executor."""
