"""`nat-ctc inspect`: what a CTC model does with one sentence."""
