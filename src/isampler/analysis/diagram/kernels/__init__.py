"""The kernels that build, evaluate and traverse the decision diagram."""
