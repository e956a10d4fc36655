"""Plain torch modules. Shapes: B sentences, S source tokens, T frames, D width, H heads."""
