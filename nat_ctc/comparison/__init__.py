"""`nat-ctc compare`: measure models side by side, and report on them."""
