"""What all kernels use: loading, the disk cache, and compiled building blocks."""
