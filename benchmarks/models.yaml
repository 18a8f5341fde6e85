description: Layers with the shapes of well-known models, sized for a GPU
cases:
  - name: resnet-stem
    case: conv2d input=32x3x224x224 out_channels=64 kernel_size=7 stride=2 padding=3 bias=false
    matrix: &image {dtype: [float32, float16], layout: [contiguous, channels_last], pass: [forward, backward]}
  - name: resnet-3x3-early
    case: conv2d input=32x64x56x56 out_channels=64 kernel_size=3 padding=1 bias=false
    matrix: *image
  - name: resnet-3x3-middle
    case: conv2d input=32x256x14x14 out_channels=256 kernel_size=3 padding=1 bias=false
    matrix: *image
  - name: resnet-3x3-late
    case: conv2d input=32x512x7x7 out_channels=512 kernel_size=3 padding=1 bias=false
    matrix: *image
  - name: resnet-3x3-strided
    case: conv2d input=32x128x56x56 out_channels=128 kernel_size=3 stride=2 padding=1 bias=false
    matrix: *image
  - name: resnet-expand
    case: conv2d input=32x128x28x28 out_channels=512 kernel_size=1 bias=false
    matrix: *image
  - name: resnet-shortcut
    case: conv2d input=32x512x28x28 out_channels=1024 kernel_size=1 stride=2 bias=false
    matrix: *image
  - name: resnet-batch-norm
    case: batch_norm input=32x256x28x28
    matrix: *image
  - name: resnext-grouped
    case: conv2d input=32x256x28x28 out_channels=256 kernel_size=3 padding=1 groups=32 bias=false
    matrix: *image
  - name: mobilenet-depthwise
    case: conv2d input=32x192x28x28 out_channels=192 kernel_size=3 padding=1 groups=192 bias=false
    matrix: *image
  - name: convnext-depthwise
    case: conv2d input=16x384x14x14 out_channels=384 kernel_size=7 padding=3 groups=384
    matrix: *image
  - name: vit-patches
    case: conv2d input=32x3x224x224 out_channels=768 kernel_size=16 stride=16
    matrix: *image
  - name: deeplab-dilated
    case: conv2d input=4x512x33x33 out_channels=256 kernel_size=3 padding=12 dilation=12 bias=false
    matrix: *image
  - name: unet-3x3
    case: conv2d input=4x64x128x128 out_channels=64 kernel_size=3 padding=1
    matrix: *image
  - name: unet-up
    case: conv_transpose2d input=4x256x32x32 out_channels=128 kernel_size=2 stride=2
    matrix: *image
  - name: dcgan-up
    case: conv_transpose2d input=64x256x8x8 out_channels=128 kernel_size=4 stride=2 padding=1 bias=false
    matrix: *image
  - name: diffusion-3x3
    case: conv2d input=2x320x64x64 out_channels=320 kernel_size=3 padding=1
    matrix: *image
  - name: diffusion-group-norm
    case: group_norm input=2x320x64x64 num_groups=32
    matrix: *image
  - name: diffusion-upsample
    case: interpolate input=2x640x32x32 scale_factor=2
    matrix: *image
  - name: segmentation-upsample
    case: interpolate input=8x21x65x65 size=257 mode=bilinear align_corners=true
    matrix: *image
  - name: r3d-block
    case: conv3d input=4x128x8x28x28 out_channels=128 kernel_size=3 padding=1 bias=false
    matrix: *image
  - name: vnet-up
    case: conv_transpose3d input=2x64x16x16x16 out_channels=32 kernel_size=2 stride=2
    matrix: *image
  - name: whisper-front-end
    case: conv1d input=8x80x3000 out_channels=384 kernel_size=3 padding=1
    matrix: &sequence {dtype: [float32, float16], pass: [forward, backward]}
  - name: wav2vec2-features
    case: conv1d input=4x512x1599 out_channels=512 kernel_size=3 stride=2 bias=false
    matrix: *sequence
  - name: conformer-depthwise
    case: conv1d input=16x256x400 out_channels=256 kernel_size=31 padding=15 groups=256
    matrix: *sequence
  - name: hifigan-up
    case: conv_transpose1d input=8x256x256 out_channels=128 kernel_size=16 stride=8 padding=4
    matrix: *sequence
  - name: language-model-lstm
    case: lstm input=35x20x650 hidden_size=650 num_layers=2
    matrix: *sequence
  - name: tagger-packed-lstm
    case: lstm input=24x8x128 hidden_size=256 bidirectional=true lengths=24,22,19,16,12,9,5,2
    matrix: *sequence
  - name: encoder-gru
    case: gru input=32x32x256 hidden_size=256 batch_first=true
    matrix: *sequence
  - name: elman-rnn
    case: rnn input=32x64x128 hidden_size=256
    matrix: *sequence
  - name: bert-feed-forward
    case: linear input=16x128x768 out_features=3072
    matrix: *sequence
  - name: bert-layer-norm
    case: layer_norm input=16x512x768
    matrix: *sequence
  - name: bert-attention
    case: sdpa query=16x12x128x64 key=16x12x128x64 mask=padding:16
    matrix: &transformer {dtype: [float16, bfloat16], pass: [forward, backward]}
  - name: vit-attention
    case: sdpa query=32x12x197x64 key=32x12x197x64
    matrix: *transformer
  - name: gpt2-attention
    case: sdpa query=4x12x1024x64 key=4x12x1024x64 is_causal=true
    matrix: *transformer
  - name: llama-grouped-attention
    case: sdpa query=1x32x1024x128 key=1x8x1024x128 is_causal=true enable_gqa=true
    matrix: *transformer
  - name: llama-projection
    case: linear input=1x1024x4096 out_features=4096 bias=false
    matrix: *transformer
  - name: gpt2-layer-norm
    case: layer_norm input=4x1024x768
    matrix: *transformer
  - name: resnet-3x3-autocast
    case: conv2d input=32x128x28x28 out_channels=128 kernel_size=3 padding=1 bias=false pass=backward
    matrix: {autocast: [float16, bfloat16], layout: [contiguous, channels_last]}
  - name: resnet-batch-norm-autocast
    case: batch_norm input=32x128x28x28 input.dtype=float16 autocast=float16 pass=backward
    matrix: {training: [true, false], layout: [contiguous, channels_last]}
  - name: resnet-3x3-strict-float32
    case: conv2d input=32x128x28x28 out_channels=128 kernel_size=3 padding=1 bias=false tf32=false pass=backward
    matrix: {deterministic: [false, true], layout: [contiguous, channels_last]}
  - name: bert-attention-float32
    case: sdpa query=16x12x128x64 key=16x12x128x64 mask=padding:16
    matrix: {pass: [forward, backward]}
