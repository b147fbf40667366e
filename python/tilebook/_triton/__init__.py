"""All that touches Triton's internals, which change between its releases. It is tested with Triton 3.6.

The tuner imports this folder by itself, as `tilebook_triton`, so it imports nothing from the package around it.
"""
