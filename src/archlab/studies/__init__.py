"""The study spec, sampling and pruning, the record, and the adapters for Ray and MLflow."""
