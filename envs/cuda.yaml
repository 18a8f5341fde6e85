description: torch's own builds for CUDA 12 and 13, each with the cuDNN that it pins
stacks:
  # Triton imports setuptools, which only some releases of torch ask for.
  - {version: 12.1, pip: [torch==2.4.1, numpy, setuptools]}
  - {version: 12.4, pip: [torch==2.6.0, numpy, setuptools]}
  - {version: 12.6, pip: [torch==2.7.1, numpy]}
  - {version: 12.8, pip: [torch==2.10.0, numpy, setuptools]}
  - {version: 13.0, pip: [torch==2.13.0, numpy]}
