"""Knobs, conditions, budgets, ablation designs and size matching."""
