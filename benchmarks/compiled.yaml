description: Blocks that torch.compile fuses. Each takes from seconds to a minute to compile.
cases:
  - name: conv-norm-relu
    case: conv2d input=8x32x28x28 out_channels=64 kernel_size=3 padding=1 | batch_norm | relu pass=backward compile=true
    matrix: {layout: [contiguous, channels_last]}
  - name: conv-group-norm-silu
    case: conv2d input=2x32x32x32 out_channels=64 kernel_size=3 padding=1 | group_norm num_groups=8 | silu compile=true
  - name: transformer-mlp
    case: layer_norm input=4x128x256 | linear out_features=1024 | gelu | linear out_features=256 pass=backward compile=true
    matrix: {dtype: [float32, bfloat16]}
  - name: gated-mlp
    case: linear input=4x128x256 out_features=768 bias=false | silu | aten.mul other=4x128x768 pass=backward compile=true
    matrix: {dynamic: [false, true]}
  - name: attention
    case: sdpa query=2x4x128x64 key=2x4x128x64 is_causal=true dtype=bfloat16 pass=backward compile=true
  - name: language-model-loss
    case: linear input=256x256 out_features=4096 | cross_entropy target=256 pass=backward compile=true
