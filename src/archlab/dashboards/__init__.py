"""Figures, tables, the HTML report and the terminal views."""
