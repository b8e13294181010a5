"""The study file, from text to a resolved study, and what may change on resuming."""
