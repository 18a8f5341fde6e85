description: torch 2.11.0 for CUDA 13, with the cuDNN that it comes with
python: python3
