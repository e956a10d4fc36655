"""From a trained CTC translator to a model folder for the runtime."""
