description: Cases that real releases get wrong. The GPU ones need up to 24 GiB of memory.
cases:
  # https://github.com/pytorch/pytorch/issues/163539
  - name: large-conv3d-wrong-frames
    case: conv3d input=1x16x80x1282x722 out_channels=16 kernel_size=1x3x3 bias=false dtype=bfloat16 device=cuda
  # https://github.com/pytorch/pytorch/issues/196678
  - name: attention-nan-gradient
    case: >
      sdpa query=1x1x704x64 key=1x1x704x64 mask=causal dtype=bfloat16 pass=backward
      query.mean=4 key.mean=-4 device=cuda
  # https://github.com/pytorch/pytorch/issues/181235
  - name: attention-batch-65536
    case: sdpa query=65536x1x1x8 key=65536x1x2x8 mask=full dtype=float16 device=cuda
  # https://github.com/pytorch/pytorch/issues/163171
  - name: depthwise-past-32-bit-indexing
    case: >
      conv2d input=1x2x32800x32800 out_channels=2 groups=2 kernel_size=3 padding=1
      dtype=float16 layout=channels_last device=cuda
  - name: cross-attention-in-a-graph
    case: sdpa query=4x8x1024x40 key=4x8x77x40 dtype=bfloat16 pass=backward sdpa_backend=cudnn cuda_graph=true
  # https://github.com/pytorch/pytorch/issues/133751
  - name: lstm-65536-steps
    case: lstm input=65536x1x1 hidden_size=1 device=cuda

  # https://github.com/pytorch/pytorch/issues/127055
  - name: sliding-window-attention
    case: sdpa query=1x2x640x32 key=1x2x640x32 mask=window:16 device=cpu
  - name: group-norm-without-affine
    case: group_norm input=2x32x16x16 num_groups=8 affine=false layout=channels_last pass=backward device=cpu
  - name: stretch-in-bfloat16
    case: interpolate input=2x8x400 scale_factor=1.5 mode=linear dtype=bfloat16 device=cpu
  # The last three depend on the CPU's instruction set.
  # Like https://github.com/pytorch/pytorch/issues/195394
  - name: padding-wider-than-input
    case: conv2d input=2x32x2x2 out_channels=1 kernel_size=5x1 stride=3 padding=4 layout=channels_last device=cpu
  # https://github.com/pytorch/pytorch/issues/120982
  - name: inverse-stft
    case: conv_transpose1d input=1x1026x224 out_channels=1 kernel_size=1024 stride=256 device=cpu
  # https://github.com/pytorch/pytorch/issues/88136
  - name: lstm-in-bfloat16
    case: lstm input=5x2x16 hidden_size=32 dtype=bfloat16 device=cpu
