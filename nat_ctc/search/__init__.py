"""From frame scores to translations. Shapes: B sentences, T frames, K candidates a frame."""
