"""What the GPU back end's plans need of Triton, whatever the host. docs/gpu.md is the guide."""
