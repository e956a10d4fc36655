"""The one text pipeline: reading lines, normalising them, and subwords both ways."""
