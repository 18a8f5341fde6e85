description: A few small cases of common layers, and some that real releases get wrong
cases:
  - name: sliding-window-attention
    case: sdpa query=1x2x640x32 key=1x2x640x32 mask=window:16
  - name: shifted-attention
    case: sdpa query=1x1x704x64 key=1x1x704x64 mask=causal dtype=bfloat16 pass=backward query.mean=4 key.mean=-4
  - name: causal-attention
    case: sdpa query=2x4x128x64 key=2x4x128x64 is_causal=true
    matrix: {pass: [forward, backward]}
  - name: resnet-3x3
    op: conv2d
    input: [4, 64, 28, 28]
    out_channels: 64
    kernel_size: 3
    padding: 1
    matrix: {layout: [contiguous, channels_last], pass: [forward, backward]}
  - name: padding-wider-than-input
    case: conv2d input=2x32x2x2 out_channels=1 kernel_size=5x1 stride=3 padding=4 layout=channels_last
  - name: speech-front-end
    case: conv1d input=2x80x400 out_channels=128 kernel_size=3 stride=2 padding=1
  - name: video-block
    case: conv3d input=1x16x8x28x28 out_channels=16 kernel_size=3 padding=1 pass=backward
  - name: inverse-stft
    case: conv_transpose1d input=1x1026x224 out_channels=1 kernel_size=1024 stride=256
  - name: unet-up
    case: conv_transpose2d input=2x64x16x16 out_channels=32 kernel_size=2 stride=2 pass=backward
  - name: resnet-stem
    case: conv2d input=2x3x64x64 out_channels=16 kernel_size=7 stride=2 | batch_norm | relu | max_pool2d kernel_size=2
  - name: packed-lstm
    case: lstm input=12x3x32 hidden_size=64 num_layers=2 bidirectional=true lengths=12,7,3 pass=backward
  - name: small-gru
    case: gru input=16x4x32 hidden_size=64
  - name: feed-forward
    case: linear input=4x64x256 out_features=1024 pass=backward
  - name: batch-norm
    case: batch_norm input=8x64x28x28 pass=backward
  - name: group-norm-without-affine
    case: group_norm input=2x32x16x16 num_groups=8 affine=false layout=channels_last pass=backward
  - name: layer-norm
    case: layer_norm input=4x128x768 pass=backward
  - name: stretch-in-bfloat16
    case: interpolate input=2x8x400 scale_factor=1.5 mode=linear dtype=bfloat16
