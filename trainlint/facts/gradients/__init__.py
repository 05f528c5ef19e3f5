"""PyTorch's gradients: which tensors record them, which losses they start from, and what clears them."""
