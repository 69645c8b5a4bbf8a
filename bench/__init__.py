"""Times opwright against PyTorch, JAX and TensorFlow. Run it as `./dev bench`."""
