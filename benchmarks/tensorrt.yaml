description: Every op that backend=tensorrt takes, small enough to build in minutes
cases:
  - backend: tensorrt
    matrix:
      dtype: [float32, float16]
      case:
        - conv1d input=2x16x100 out_channels=32 kernel_size=5 stride=2 padding=2
        - conv2d input=2x32x28x28 out_channels=64 kernel_size=3 stride=2 post_padding=1 groups=4
        - conv2d input=2x8x28x28 out_channels=8 kernel_size=3 padding=2 dilation=2 padding_mode=reflect
        - conv3d input=1x8x8x14x14 out_channels=16 kernel_size=3 padding=1
        - conv_transpose2d input=2x16x14x14 out_channels=8 kernel_size=3 stride=2 padding=1 output_padding=1
        - conv_transpose3d input=1x8x4x7x7 out_channels=8 kernel_size=2 stride=2 output_padding=1
        - max_pool2d input=2x16x28x28 kernel_size=3 stride=2 padding=1 ceil_mode=true
        - avg_pool3d input=2x8x8x14x14 kernel_size=3 stride=2 padding=1 ceil_mode=true
        - adaptive_avg_pool2d input=2x16x14x14 output_size=1
        - adaptive_max_pool1d input=2x16x28 output_size=7
        - adaptive_max_pool2d input=2x16x14x14 output_size=2x7
        - batch_norm input=2x32x14x14
        - instance_norm input=2x32x14x14 affine=true
        - group_norm input=2x32x14x14 num_groups=8
        - group_norm input=2x32x14x14 num_groups=1
        - layer_norm input=2x64x256
        - rms_norm input=2x64x256
        - linear input=2x64x256 out_features=128 | softmax
        - matmul input=2x4x64x32 other=2x4x32x48
        - sdpa query=2x4x64x64 key=2x4x64x64 is_causal=true
        - sdpa query=2x8x64x64 key=2x2x96x64 mask=padding:8 enable_gqa=true
        - conv2d input=2x32x28x28 out_channels=32 kernel_size=3 padding=1 | batch_norm | add | relu
        - conv_transpose2d input=2x8x14x14 out_channels=8 kernel_size=3 stride=2 | center_crop size=28 | cat other=2x4x28x28
  - conv2d input=2x32x28x28 out_channels=64 kernel_size=3 backend=tensorrt dtype=bfloat16
  - conv2d input=2x32x28x28 out_channels=64 kernel_size=3 backend=tensorrt tf32=false workspace=16MiB
  - onnx path=small.onnx shapes=image:2x3x16x16,shift:2x8x1x1
