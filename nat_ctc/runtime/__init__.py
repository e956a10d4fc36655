"""An exported model, raw text in and out. On a CPU it imports neither torch nor fairseq."""
