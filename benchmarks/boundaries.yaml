description: The sizes and values at which libraries break. A case that does not fit the machine is skipped.
cases:
  # A CUDA grid has at most 65,535 blocks in two of its dimensions.
  - name: batch-65536-conv
    case: conv2d input=1x2x3x3 out_channels=2 kernel_size=3 padding=1 pass=backward
    matrix: {input: [65535x2x3x3, 65536x2x3x3], groups: [1, 2], dtype: &two [float32, float16]}
  - name: batch-65536-transposed
    case: conv_transpose1d input=1x2x4 out_channels=2 kernel_size=3 stride=2 pass=backward
    matrix: {input: [65535x2x4, 65536x2x4], dtype: *two}
  - name: batch-65536-norm
    case: batch_norm input=1x4 pass=backward
    matrix: {input: [65535x4, 65536x4, 65535x4x2x2, 65536x4x2x2, 2x65535x2, 2x65536x2], training: [true, false]}
  - name: batch-65536-group-norm
    case: group_norm input=1x4x2 num_groups=2 pass=backward
    matrix: {input: [65535x4x8, 65536x4x8]}
  - name: batch-65536-pool
    case: max_pool2d input=1x1x4x4 kernel_size=2 pass=backward
    matrix: {input: [65535x2x4x4, 65536x2x4x4, 2x65536x4x4], layout: &layouts [contiguous, channels_last]}
  - name: batch-65536-upsample
    case: interpolate input=1x1x2x2 scale_factor=2 pass=backward
    matrix: {input: [65535x2x2x2, 65536x2x2x2, 2x65536x2x2], mode: [nearest, bilinear]}
  - {name: batch-65535-attention, case: sdpa query=65535x1x2x8 key=65535x1x2x8, matrix: &attending {dtype: [float32, bfloat16], mask: [none, full]}}
  - {name: batch-65536-attention, case: sdpa query=65536x1x2x8 key=65536x1x2x8, matrix: *attending}
  - {name: heads-65536-attention, case: sdpa query=1x65536x2x8 key=1x65536x2x8, matrix: *attending}
  - {name: batch-65535-product, case: matmul input=65535x4x8 other=65535x8x4, matrix: {dtype: *two}}
  - {name: batch-65536-product, case: matmul input=65536x4x8 other=65536x8x4, matrix: {dtype: *two}}
  - name: batch-65536-recurrent
    case: gru input=2x1x4 hidden_size=4
    matrix: {input: [2x65535x4, 2x65536x4]}
  - name: row-65536
    case: softmax input=1 pass=backward
    matrix: {input: &rows [2x65535, 2x65536, 65535x8, 65536x8], dtype: *two}
  - {name: row-65536-norm, case: layer_norm input=1 pass=backward, matrix: {input: *rows}}
  - name: length-65536
    case: conv1d input=1x1x8 out_channels=4 kernel_size=3 pass=backward
    matrix: {input: [1x4x65535, 1x4x65536, 1x4x65538], dtype: *two}

  # Just under and just over 2^31 elements, and 2^31 bytes, where 32-bit indices end.
  - name: conv-2-31
    case: conv2d input=1x1x8x8 out_channels=8 kernel_size=3 padding=1 bias=false dtype=float16 device=cuda
    matrix: {input: &huge [1x8x16383x16384, 1x8x16385x16384, 1x8x8191x16384, 1x8x8193x16384, 2049x8x512x256], layout: *layouts}
  - name: depthwise-2-31
    case: conv2d input=1x8x8x8 out_channels=8 groups=8 kernel_size=3 padding=1 dtype=float16 device=cuda
    matrix: {input: *huge}
  - name: conv3d-2-31
    case: conv3d input=1x1x3x3x3 out_channels=16 kernel_size=1x3x3 bias=false dtype=bfloat16 device=cuda
    matrix: {input: [1x16x63x1024x1024, 1x16x65x1024x1024, 1x16x129x1024x1024]}
  - name: pool-2-31
    case: max_pool2d input=1x1x2x2 kernel_size=2 dtype=float16 device=cuda
    matrix: {input: &many [2047x64x128x128, 2049x64x128x128], layout: *layouts}
  - {name: batch-norm-2-31, case: batch_norm input=2x2 dtype=float16 device=cuda, matrix: {input: *many, layout: *layouts}}
  - name: upsample-2-31
    case: interpolate input=1x1x2x2 scale_factor=2 dtype=bfloat16 device=cuda
    matrix: {input: [511x64x128x128, 513x64x128x128], mode: [nearest, bilinear], layout: *layouts}
  - name: linear-2-31
    case: linear input=1x8 out_features=1024 dtype=bfloat16 device=cuda
    matrix: {input: [2097151x64, 2097153x64]}
  - {name: softmax-2-31, case: softmax input=1 dtype=bfloat16 device=cuda, matrix: {input: &wide [2097151x1024, 2097153x1024]}}
  - {name: layer-norm-2-31, case: layer_norm input=1 dtype=bfloat16 device=cuda, matrix: {input: *wide}}

  # Attention kernels work on tiles of 64 or 128 queries and keys.
  - name: keys-around-a-tile
    case: sdpa query=1x2x64x64 key=1x2x64x64 dtype=bfloat16 pass=backward
    matrix:
      key: &lengths [1x2x63x64, 1x2x64x64, 1x2x65x64, 1x2x127x64, 1x2x128x64, 1x2x129x64, 1x2x191x64, 1x2x192x64, 1x2x193x64, 1x2x255x64, 1x2x257x64, 1x2x513x64]
      mask: [none, "padding:3"]
  - name: queries-around-a-tile
    case: sdpa query=1x2x64x64 key=1x2x256x64 dtype=float16 pass=backward
    matrix: {query: *lengths, is_causal: [false, true]}
  - name: steps-around-a-tile
    case: lstm input=1x1x1 hidden_size=32 pass=backward
    matrix: {input: [63x2x16, 64x2x16, 65x2x16, 129x2x16, 4x63x16, 4x65x16, 4x129x16]}

  # Tensor cores want multiples of 8, so odd counts take other kernels, or are padded.
  - name: odd-channels
    case: conv2d input=2x1x17x17 out_channels=1 kernel_size=3 padding=1 dtype=float16 pass=backward
    matrix: {input: &odd [2x1x17x17, 2x3x17x17, 2x7x17x17, 2x33x17x17], out_channels: [1, 5, 65], layout: *layouts}
  - name: odd-channels-transposed
    case: conv_transpose2d input=2x1x17x17 out_channels=5 kernel_size=3 stride=2 dtype=bfloat16 pass=backward
    matrix: {input: *odd, layout: *layouts}
  - {name: odd-channels-norm, case: batch_norm input=2x2 dtype=float16 pass=backward, matrix: {input: *odd, layout: *layouts}}
  - name: odd-features
    case: linear input=1x1 out_features=1 dtype=bfloat16 pass=backward
    matrix: {input: [33x1, 33x7, 33x129], out_features: [1, 7, 129]}
  - {name: odd-head-size, case: sdpa query=1x2x33x36 key=1x2x33x36 pass=backward, matrix: *attending}

  # Far from zero, sums cancel and exponentials overflow.
  - name: shifted-attention
    case: sdpa query=1x1x192x64 key=1x1x192x64 pass=backward query.mean=4
    matrix: {key.mean: [-4, 4], dtype: [float32, float16, bfloat16], is_causal: [false, true]}
  - name: shifted-batch-norm
    case: batch_norm input=8x16x14x14 pass=backward
    matrix: {input.mean: &shifts [-100, 1000], layout: *layouts}
  - {name: shifted-group-norm, case: group_norm input=8x16x14x14 num_groups=4 pass=backward, matrix: {input.mean: *shifts, layout: *layouts}}
  - {name: shifted-layer-norm, case: layer_norm input=16x768 pass=backward, matrix: {input.mean: *shifts, dtype: *two}}
  - {name: shifted-softmax, case: softmax input=16x1000 pass=backward, matrix: {input.mean: *shifts, input.std: [1, 100], dtype: *two}}
  - {name: shifted-conv, case: conv2d input=2x32x14x14 out_channels=32 kernel_size=3 pass=backward, matrix: {input.mean: *shifts, dtype: *two}}
