description: torch 2.11.0 for CUDA 13 (driver 580 or later), on one cuDNN release after another
pip: [torch==2.11.0, numpy]
overrides: ["nvidia-cudnn-cu13=={version}.*"]
env:
  # torch otherwise refuses a cuDNN older than the one that it was built against.
  PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK: 1
stacks: [9.13.1, 9.14.0, 9.15.1, 9.17.1, 9.19.0, 9.20.0, 9.24.0]
