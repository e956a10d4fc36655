"""What a training step adds to a model. Plain torch: nothing here knows fairseq."""
