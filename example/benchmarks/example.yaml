description: Common layers, and some that cuDNN 9.14 or 9.19 gets wrong
cases:
  - name: shifted-attention
    case: sdpa query=1x1x704x64 key=1x1x704x64 mask=causal pass=backward query.mean=4 key.mean=-4 dtype=bfloat16
  - name: attention-batch-65536
    case: sdpa query=65536x1x1x8 key=65536x1x2x8 mask=full dtype=float16
  - name: video-decoder
    case: conv3d input=1x16x80x1282x722 out_channels=16 kernel_size=1x3x3 bias=false dtype=bfloat16
    known_failure:
      {versions: cudnn 9.14, status: wrong, always: false, link: "https://github.com/pytorch/pytorch/issues/163539"}
  - name: lstm-65536-steps
    case: lstm input=65536x1x1 hidden_size=1
    known_failure:
      {versions: "cudnn >=9.14, <9.20", status: unsupported, link: "https://github.com/pytorch/pytorch/issues/133751"}
  - name: cross-attention-in-a-graph
    case: sdpa query=4x8x1024x40 key=4x8x77x40 dtype=bfloat16 pass=backward sdpa_backend=cudnn cuda_graph=true
  - name: gpt2-attention
    case: sdpa query=4x12x1024x64 key=4x12x1024x64 is_causal=true dtype=bfloat16
    matrix: &passes {pass: [forward, backward]}
  - name: vit-attention
    case: sdpa query=32x12x197x64 key=32x12x197x64 dtype=float16
    matrix: *passes
  - name: resnet-stem
    case: conv2d input=32x3x224x224 out_channels=64 kernel_size=7 stride=2 padding=3 bias=false dtype=float16
    matrix: &image {layout: [contiguous, channels_last], pass: [forward, backward]}
  - name: resnet-3x3
    case: conv2d input=32x256x14x14 out_channels=256 kernel_size=3 padding=1 bias=false dtype=float16
    matrix: *image
  - name: convnext-depthwise
    case: conv2d input=16x384x14x14 out_channels=384 kernel_size=7 padding=3 groups=384 dtype=float16
    matrix: *image
  - name: unet-up
    case: conv_transpose2d input=4x256x32x32 out_channels=128 kernel_size=2 stride=2
    matrix: *passes
  - name: resnet-batch-norm
    case: batch_norm input=32x256x28x28
    matrix: *passes
  - name: language-model-lstm
    case: lstm input=35x20x650 hidden_size=650 num_layers=2 dtype=float16
  - name: bert-feed-forward
    case: linear input=16x128x768 out_features=3072 dtype=bfloat16
    matrix: *passes
