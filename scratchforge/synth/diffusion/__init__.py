"""The diffusion model of the defect-free surface: network, prior, sampling and training."""
