"""The CTC loss and the alignment lattice behind it. Depends on torch, not on fairseq.

Shapes: B sentences, T frames, U labels, V symbols with the blank, D hidden units.
"""
