"""The isolation forest, and its engines for the processor and the GPU."""
