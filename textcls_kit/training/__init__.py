"""What surrounds a training loop: its data, folder, log, checkpoints and final report."""
