description: TensorRT-RTX, which builds without a GPU. torch makes the inputs and the reference
pip:
  - tensorrt-rtx-cu13-libs=={version}.*
  - tensorrt-rtx-cu13-bindings=={version}.*
  - torch==2.11.0
  - numpy
  - onnxruntime
stacks: [1.4, 1.5, 1.6, 1.7]
