description: The layers of tools/zoo.py unet
left_out:
  - 3,482 calls that make, view, copy or combine tensors element by element
cases:
  - name: stem.0
    case: conv2d input=4x3x256x256 out_channels=64 kernel_size=3 padding=1 bias=false pass=backward input.requires_grad=false
    uses: {stem.0: 1}
  - name: stem.1 +3
    case: batch_norm input=4x64x256x256 pass=backward
    uses: {stem.1: 1, stem.4: 1, merge.3.1: 1, merge.3.4: 1}
  - name: stem.2 +3
    case: relu input=4x64x256x256 pass=backward
    uses: {stem.2: 1, stem.5: 1, merge.3.2: 1, merge.3.5: 1}
  - name: stem.3 +1
    case: conv2d input=4x64x256x256 out_channels=64 kernel_size=3 padding=1 bias=false pass=backward
    uses: {stem.3: 1, merge.3.3: 1}
  - name: down.0.0
    case: max_pool2d input=4x64x256x256 kernel_size=2 pass=backward
    uses: {down.0.0: 1}
  - name: down.0.1.0
    case: conv2d input=4x64x128x128 out_channels=128 kernel_size=3 padding=1 bias=false pass=backward
    uses: {down.0.1.0: 1}
  - name: down.0.1.1 +3
    case: batch_norm input=4x128x128x128 pass=backward
    uses: {down.0.1.1: 1, down.0.1.4: 1, merge.2.1: 1, merge.2.4: 1}
  - name: down.0.1.2 +3
    case: relu input=4x128x128x128 pass=backward
    uses: {down.0.1.2: 1, down.0.1.5: 1, merge.2.2: 1, merge.2.5: 1}
  - name: down.0.1.3 +1
    case: conv2d input=4x128x128x128 out_channels=128 kernel_size=3 padding=1 bias=false pass=backward
    uses: {down.0.1.3: 1, merge.2.3: 1}
  - name: down.1.0
    case: max_pool2d input=4x128x128x128 kernel_size=2 pass=backward
    uses: {down.1.0: 1}
  - name: down.1.1.0
    case: conv2d input=4x128x64x64 out_channels=256 kernel_size=3 padding=1 bias=false pass=backward
    uses: {down.1.1.0: 1}
  - name: down.1.1.1 +3
    case: batch_norm input=4x256x64x64 pass=backward
    uses: {down.1.1.1: 1, down.1.1.4: 1, merge.1.1: 1, merge.1.4: 1}
  - name: down.1.1.2 +3
    case: relu input=4x256x64x64 pass=backward
    uses: {down.1.1.2: 1, down.1.1.5: 1, merge.1.2: 1, merge.1.5: 1}
  - name: down.1.1.3 +1
    case: conv2d input=4x256x64x64 out_channels=256 kernel_size=3 padding=1 bias=false pass=backward
    uses: {down.1.1.3: 1, merge.1.3: 1}
  - name: down.2.0
    case: max_pool2d input=4x256x64x64 kernel_size=2 pass=backward
    uses: {down.2.0: 1}
  - name: down.2.1.0
    case: conv2d input=4x256x32x32 out_channels=512 kernel_size=3 padding=1 bias=false pass=backward
    uses: {down.2.1.0: 1}
  - name: down.2.1.1 +3
    case: batch_norm input=4x512x32x32 pass=backward
    uses: {down.2.1.1: 1, down.2.1.4: 1, merge.0.1: 1, merge.0.4: 1}
  - name: down.2.1.2 +3
    case: relu input=4x512x32x32 pass=backward
    uses: {down.2.1.2: 1, down.2.1.5: 1, merge.0.2: 1, merge.0.5: 1}
  - name: down.2.1.3 +1
    case: conv2d input=4x512x32x32 out_channels=512 kernel_size=3 padding=1 bias=false pass=backward
    uses: {down.2.1.3: 1, merge.0.3: 1}
  - name: down.3.0
    case: max_pool2d input=4x512x32x32 kernel_size=2 pass=backward
    uses: {down.3.0: 1}
  - name: down.3.1.0
    case: conv2d input=4x512x16x16 out_channels=1024 kernel_size=3 padding=1 bias=false pass=backward
    uses: {down.3.1.0: 1}
  - name: down.3.1.1 +1
    case: batch_norm input=4x1024x16x16 pass=backward
    uses: {down.3.1.1: 1, down.3.1.4: 1}
  - name: down.3.1.2 +1
    case: relu input=4x1024x16x16 pass=backward
    uses: {down.3.1.2: 1, down.3.1.5: 1}
  - name: down.3.1.3
    case: conv2d input=4x1024x16x16 out_channels=1024 kernel_size=3 padding=1 bias=false pass=backward
    uses: {down.3.1.3: 1}
  - name: up.0
    case: conv_transpose2d input=4x1024x16x16 out_channels=512 kernel_size=2 stride=2 pass=backward grad_output.strides=1048576,1024,32,1
    uses: {up.0: 1}
  - name: merge.0.0
    case: conv2d input=4x1024x32x32 out_channels=512 kernel_size=3 padding=1 bias=false pass=backward
    uses: {merge.0.0: 1}
  - name: up.1.0
    case: interpolate input=4x512x32x32 scale_factor=2 mode=bilinear pass=backward
    uses: {up.1.0: 1}
  - name: up.1.1
    case: conv2d input=4x512x64x64 out_channels=256 kernel_size=1 pass=backward grad_output.strides=2097152,4096,64,1
    uses: {up.1.1: 1}
  - name: merge.1.0
    case: conv2d input=4x512x64x64 out_channels=256 kernel_size=3 padding=1 bias=false pass=backward
    uses: {merge.1.0: 1}
  - name: up.2
    case: conv_transpose2d input=4x256x64x64 out_channels=128 kernel_size=2 stride=2 pass=backward grad_output.strides=4194304,16384,128,1
    uses: {up.2: 1}
  - name: merge.2.0
    case: conv2d input=4x256x128x128 out_channels=128 kernel_size=3 padding=1 bias=false pass=backward
    uses: {merge.2.0: 1}
  - name: up.3.0
    case: interpolate input=4x128x128x128 scale_factor=2 mode=bilinear pass=backward
    uses: {up.3.0: 1}
  - name: up.3.1
    case: conv2d input=4x128x256x256 out_channels=64 kernel_size=1 pass=backward grad_output.strides=8388608,65536,256,1
    uses: {up.3.1: 1}
  - name: merge.3.0
    case: conv2d input=4x128x256x256 out_channels=64 kernel_size=3 padding=1 bias=false pass=backward
    uses: {merge.3.0: 1}
  - name: head
    case: conv2d input=4x64x256x256 out_channels=2 kernel_size=1 pass=backward
    uses: {head: 1}
  - name: stem.0
    case: conv2d input=4x3x256x256 out_channels=64 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward input.requires_grad=false
    uses: {stem.0: 1}
  - name: stem.1 +3
    case: batch_norm input=4x64x256x256 dtype=float16 layout=channels_last pass=backward
    uses: {stem.1: 1, stem.4: 1, merge.3.1: 1, merge.3.4: 1}
  - name: stem.2 +3
    case: relu input=4x64x256x256 dtype=float16 layout=channels_last pass=backward
    uses: {stem.2: 1, stem.5: 1, merge.3.2: 1, merge.3.5: 1}
  - name: stem.3 +1
    case: conv2d input=4x64x256x256 out_channels=64 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {stem.3: 1, merge.3.3: 1}
  - name: down.0.0
    case: max_pool2d input=4x64x256x256 kernel_size=2 dtype=float16 layout=channels_last pass=backward
    uses: {down.0.0: 1}
  - name: down.0.1.0
    case: conv2d input=4x64x128x128 out_channels=128 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {down.0.1.0: 1}
  - name: down.0.1.1 +3
    case: batch_norm input=4x128x128x128 dtype=float16 layout=channels_last pass=backward
    uses: {down.0.1.1: 1, down.0.1.4: 1, merge.2.1: 1, merge.2.4: 1}
  - name: down.0.1.2 +3
    case: relu input=4x128x128x128 dtype=float16 layout=channels_last pass=backward
    uses: {down.0.1.2: 1, down.0.1.5: 1, merge.2.2: 1, merge.2.5: 1}
  - name: down.0.1.3 +1
    case: conv2d input=4x128x128x128 out_channels=128 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {down.0.1.3: 1, merge.2.3: 1}
  - name: down.1.0
    case: max_pool2d input=4x128x128x128 kernel_size=2 dtype=float16 layout=channels_last pass=backward
    uses: {down.1.0: 1}
  - name: down.1.1.0
    case: conv2d input=4x128x64x64 out_channels=256 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {down.1.1.0: 1}
  - name: down.1.1.1 +3
    case: batch_norm input=4x256x64x64 dtype=float16 layout=channels_last pass=backward
    uses: {down.1.1.1: 1, down.1.1.4: 1, merge.1.1: 1, merge.1.4: 1}
  - name: down.1.1.2 +3
    case: relu input=4x256x64x64 dtype=float16 layout=channels_last pass=backward
    uses: {down.1.1.2: 1, down.1.1.5: 1, merge.1.2: 1, merge.1.5: 1}
  - name: down.1.1.3 +1
    case: conv2d input=4x256x64x64 out_channels=256 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {down.1.1.3: 1, merge.1.3: 1}
  - name: down.2.0
    case: max_pool2d input=4x256x64x64 kernel_size=2 dtype=float16 layout=channels_last pass=backward
    uses: {down.2.0: 1}
  - name: down.2.1.0
    case: conv2d input=4x256x32x32 out_channels=512 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {down.2.1.0: 1}
  - name: down.2.1.1 +3
    case: batch_norm input=4x512x32x32 dtype=float16 layout=channels_last pass=backward
    uses: {down.2.1.1: 1, down.2.1.4: 1, merge.0.1: 1, merge.0.4: 1}
  - name: down.2.1.2 +3
    case: relu input=4x512x32x32 dtype=float16 layout=channels_last pass=backward
    uses: {down.2.1.2: 1, down.2.1.5: 1, merge.0.2: 1, merge.0.5: 1}
  - name: down.2.1.3 +1
    case: conv2d input=4x512x32x32 out_channels=512 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {down.2.1.3: 1, merge.0.3: 1}
  - name: down.3.0
    case: max_pool2d input=4x512x32x32 kernel_size=2 dtype=float16 layout=channels_last pass=backward
    uses: {down.3.0: 1}
  - name: down.3.1.0
    case: conv2d input=4x512x16x16 out_channels=1024 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {down.3.1.0: 1}
  - name: down.3.1.1 +1
    case: batch_norm input=4x1024x16x16 dtype=float16 layout=channels_last pass=backward
    uses: {down.3.1.1: 1, down.3.1.4: 1}
  - name: down.3.1.2 +1
    case: relu input=4x1024x16x16 dtype=float16 layout=channels_last pass=backward
    uses: {down.3.1.2: 1, down.3.1.5: 1}
  - name: down.3.1.3
    case: conv2d input=4x1024x16x16 out_channels=1024 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {down.3.1.3: 1}
  - name: up.0
    case: conv_transpose2d input=4x1024x16x16 out_channels=512 kernel_size=2 stride=2 dtype=float16 pass=backward input.layout=channels_last weight.layout=channels_last grad_output.strides=1048576,1,32768,1024
    uses: {up.0: 1}
  - name: merge.0.0
    case: conv2d input=4x1024x32x32 out_channels=512 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {merge.0.0: 1}
  - name: up.1.0
    case: interpolate input=4x512x32x32 scale_factor=2 mode=bilinear dtype=float16 layout=channels_last pass=backward
    uses: {up.1.0: 1}
  - name: up.1.1
    case: conv2d input=4x512x64x64 out_channels=256 kernel_size=1 dtype=float16 pass=backward input.layout=channels_last weight.layout=channels_last grad_output.strides=2097152,1,32768,512
    uses: {up.1.1: 1}
  - name: merge.1.0
    case: conv2d input=4x512x64x64 out_channels=256 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {merge.1.0: 1}
  - name: up.2
    case: conv_transpose2d input=4x256x64x64 out_channels=128 kernel_size=2 stride=2 dtype=float16 pass=backward input.layout=channels_last weight.layout=channels_last grad_output.strides=4194304,1,32768,256
    uses: {up.2: 1}
  - name: merge.2.0
    case: conv2d input=4x256x128x128 out_channels=128 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {merge.2.0: 1}
  - name: up.3.0
    case: interpolate input=4x128x128x128 scale_factor=2 mode=bilinear dtype=float16 layout=channels_last pass=backward
    uses: {up.3.0: 1}
  - name: up.3.1
    case: conv2d input=4x128x256x256 out_channels=64 kernel_size=1 dtype=float16 pass=backward input.layout=channels_last weight.layout=channels_last grad_output.strides=8388608,1,32768,128
    uses: {up.3.1: 1}
  - name: merge.3.0
    case: conv2d input=4x128x256x256 out_channels=64 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {merge.3.0: 1}
  - name: head
    case: conv2d input=4x64x256x256 out_channels=2 kernel_size=1 dtype=float16 layout=channels_last pass=backward
    uses: {head: 1}
  - name: stem.0
    case: conv2d input=4x3x256x256 out_channels=64 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {stem.0: 1}
  - name: stem.1 +3
    case: batch_norm input=4x64x256x256 dtype=bfloat16 training=false
    uses: {stem.1: 1, stem.4: 1, merge.3.1: 1, merge.3.4: 1}
  - name: stem.2 +3
    case: relu input=4x64x256x256 dtype=bfloat16
    uses: {stem.2: 1, stem.5: 1, merge.3.2: 1, merge.3.5: 1}
  - name: stem.3 +1
    case: conv2d input=4x64x256x256 out_channels=64 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {stem.3: 1, merge.3.3: 1}
  - name: down.0.0
    case: max_pool2d input=4x64x256x256 kernel_size=2 dtype=bfloat16
    uses: {down.0.0: 1}
  - name: down.0.1.0
    case: conv2d input=4x64x128x128 out_channels=128 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {down.0.1.0: 1}
  - name: down.0.1.1 +3
    case: batch_norm input=4x128x128x128 dtype=bfloat16 training=false
    uses: {down.0.1.1: 1, down.0.1.4: 1, merge.2.1: 1, merge.2.4: 1}
  - name: down.0.1.2 +3
    case: relu input=4x128x128x128 dtype=bfloat16
    uses: {down.0.1.2: 1, down.0.1.5: 1, merge.2.2: 1, merge.2.5: 1}
  - name: down.0.1.3 +1
    case: conv2d input=4x128x128x128 out_channels=128 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {down.0.1.3: 1, merge.2.3: 1}
  - name: down.1.0
    case: max_pool2d input=4x128x128x128 kernel_size=2 dtype=bfloat16
    uses: {down.1.0: 1}
  - name: down.1.1.0
    case: conv2d input=4x128x64x64 out_channels=256 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {down.1.1.0: 1}
  - name: down.1.1.1 +3
    case: batch_norm input=4x256x64x64 dtype=bfloat16 training=false
    uses: {down.1.1.1: 1, down.1.1.4: 1, merge.1.1: 1, merge.1.4: 1}
  - name: down.1.1.2 +3
    case: relu input=4x256x64x64 dtype=bfloat16
    uses: {down.1.1.2: 1, down.1.1.5: 1, merge.1.2: 1, merge.1.5: 1}
  - name: down.1.1.3 +1
    case: conv2d input=4x256x64x64 out_channels=256 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {down.1.1.3: 1, merge.1.3: 1}
  - name: down.2.0
    case: max_pool2d input=4x256x64x64 kernel_size=2 dtype=bfloat16
    uses: {down.2.0: 1}
  - name: down.2.1.0
    case: conv2d input=4x256x32x32 out_channels=512 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {down.2.1.0: 1}
  - name: down.2.1.1 +3
    case: batch_norm input=4x512x32x32 dtype=bfloat16 training=false
    uses: {down.2.1.1: 1, down.2.1.4: 1, merge.0.1: 1, merge.0.4: 1}
  - name: down.2.1.2 +3
    case: relu input=4x512x32x32 dtype=bfloat16
    uses: {down.2.1.2: 1, down.2.1.5: 1, merge.0.2: 1, merge.0.5: 1}
  - name: down.2.1.3 +1
    case: conv2d input=4x512x32x32 out_channels=512 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {down.2.1.3: 1, merge.0.3: 1}
  - name: down.3.0
    case: max_pool2d input=4x512x32x32 kernel_size=2 dtype=bfloat16
    uses: {down.3.0: 1}
  - name: down.3.1.0
    case: conv2d input=4x512x16x16 out_channels=1024 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {down.3.1.0: 1}
  - name: down.3.1.1 +1
    case: batch_norm input=4x1024x16x16 dtype=bfloat16 training=false
    uses: {down.3.1.1: 1, down.3.1.4: 1}
  - name: down.3.1.2 +1
    case: relu input=4x1024x16x16 dtype=bfloat16
    uses: {down.3.1.2: 1, down.3.1.5: 1}
  - name: down.3.1.3
    case: conv2d input=4x1024x16x16 out_channels=1024 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {down.3.1.3: 1}
  - name: up.0
    case: conv_transpose2d input=4x1024x16x16 out_channels=512 kernel_size=2 stride=2 dtype=bfloat16
    uses: {up.0: 1}
  - name: merge.0.0
    case: conv2d input=4x1024x32x32 out_channels=512 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {merge.0.0: 1}
  - name: up.1.0
    case: interpolate input=4x512x32x32 scale_factor=2 mode=bilinear dtype=bfloat16
    uses: {up.1.0: 1}
  - name: up.1.1
    case: conv2d input=4x512x64x64 out_channels=256 kernel_size=1 dtype=bfloat16
    uses: {up.1.1: 1}
  - name: merge.1.0
    case: conv2d input=4x512x64x64 out_channels=256 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {merge.1.0: 1}
  - name: up.2
    case: conv_transpose2d input=4x256x64x64 out_channels=128 kernel_size=2 stride=2 dtype=bfloat16
    uses: {up.2: 1}
  - name: merge.2.0
    case: conv2d input=4x256x128x128 out_channels=128 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {merge.2.0: 1}
  - name: up.3.0
    case: interpolate input=4x128x128x128 scale_factor=2 mode=bilinear dtype=bfloat16
    uses: {up.3.0: 1}
  - name: up.3.1
    case: conv2d input=4x128x256x256 out_channels=64 kernel_size=1 dtype=bfloat16
    uses: {up.3.1: 1}
  - name: merge.3.0
    case: conv2d input=4x128x256x256 out_channels=64 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {merge.3.0: 1}
  - name: head
    case: conv2d input=4x64x256x256 out_channels=2 kernel_size=1 dtype=bfloat16
    uses: {head: 1}
