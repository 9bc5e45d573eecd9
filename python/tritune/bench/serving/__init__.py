"""The section that measures a server whose shapes keep changing."""
