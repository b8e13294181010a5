"""YAML with line numbers, the base of the typed specs, and the ready-made catalogue."""
