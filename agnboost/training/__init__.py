"""Making and adapting models. Needs the `train` extra."""
