description: TensorRT, which needs a GPU even to build. torch makes the inputs and the reference
# The -libs packages are stubs that fetch the libraries from NVIDIA as they are installed, so a lock's hash covers
# only the stub. That of 10.16 does so even to be solved: lock it with `layerlab stacks lock tensorrt-10.16`.
pip:
  - tensorrt-cu13-libs=={version}.*
  - tensorrt-cu13-bindings=={version}.*
  - torch==2.11.0
  - numpy
  - onnxruntime
stacks: [10.16, 11.2, 11.3, 11.4]
