description: The layers of tools/zoo.py r3d18
left_out:
  - 4,038 calls that make, view, copy or combine tensors element by element
cases:
  - name: stem.0
    case: conv3d input=4x3x16x112x112 out_channels=64 kernel_size=3x7x7 stride=1x2x2 padding=1x3x3 bias=false pass=backward input.requires_grad=false
    uses: {stem.0: 1}
  - name: stem.1 +4
    case: batch_norm input=4x64x16x56x56 pass=backward
    uses: {stem.1: 1, layer1.0.conv1.1: 1, layer1.0.conv2.1: 1, layer1.1.conv1.1: 1, layer1.1.conv2.1: 1}
  - name: stem.2 +4
    case: relu input=4x64x16x56x56 pass=backward
    uses: {stem.2: 1, layer1.0.conv1.2: 1, layer1.0.relu: 1, layer1.1.conv1.2: 1, layer1.1.relu: 1}
  - name: layer1.0.conv1.0 +3
    case: conv3d input=4x64x16x56x56 out_channels=64 kernel_size=3 padding=1 bias=false pass=backward
    uses: {layer1.0.conv1.0: 1, layer1.0.conv2.0: 1, layer1.1.conv1.0: 1, layer1.1.conv2.0: 1}
  - name: layer2.0.conv1.0
    case: conv3d input=4x64x16x56x56 out_channels=128 kernel_size=3 stride=2 padding=1 bias=false pass=backward
    uses: {layer2.0.conv1.0: 1}
  - name: layer2.0.conv1.1 +4
    case: batch_norm input=4x128x8x28x28 pass=backward
    uses: {layer2.0.conv1.1: 1, layer2.0.conv2.1: 1, layer2.0.downsample.1: 1, layer2.1.conv1.1: 1, layer2.1.conv2.1: 1}
  - name: layer2.0.conv1.2 +3
    case: relu input=4x128x8x28x28 pass=backward
    uses: {layer2.0.conv1.2: 1, layer2.0.relu: 1, layer2.1.conv1.2: 1, layer2.1.relu: 1}
  - name: layer2.0.conv2.0 +2
    case: conv3d input=4x128x8x28x28 out_channels=128 kernel_size=3 padding=1 bias=false pass=backward
    uses: {layer2.0.conv2.0: 1, layer2.1.conv1.0: 1, layer2.1.conv2.0: 1}
  - name: layer2.0.downsample.0
    case: conv3d input=4x64x16x56x56 out_channels=128 kernel_size=1 stride=2 bias=false pass=backward
    uses: {layer2.0.downsample.0: 1}
  - name: layer3.0.conv1.0
    case: conv3d input=4x128x8x28x28 out_channels=256 kernel_size=3 stride=2 padding=1 bias=false pass=backward
    uses: {layer3.0.conv1.0: 1}
  - name: layer3.0.conv1.1 +4
    case: batch_norm input=4x256x4x14x14 pass=backward
    uses: {layer3.0.conv1.1: 1, layer3.0.conv2.1: 1, layer3.0.downsample.1: 1, layer3.1.conv1.1: 1, layer3.1.conv2.1: 1}
  - name: layer3.0.conv1.2 +3
    case: relu input=4x256x4x14x14 pass=backward
    uses: {layer3.0.conv1.2: 1, layer3.0.relu: 1, layer3.1.conv1.2: 1, layer3.1.relu: 1}
  - name: layer3.0.conv2.0 +2
    case: conv3d input=4x256x4x14x14 out_channels=256 kernel_size=3 padding=1 bias=false pass=backward
    uses: {layer3.0.conv2.0: 1, layer3.1.conv1.0: 1, layer3.1.conv2.0: 1}
  - name: layer3.0.downsample.0
    case: conv3d input=4x128x8x28x28 out_channels=256 kernel_size=1 stride=2 bias=false pass=backward
    uses: {layer3.0.downsample.0: 1}
  - name: layer4.0.conv1.0
    case: conv3d input=4x256x4x14x14 out_channels=512 kernel_size=3 stride=2 padding=1 bias=false pass=backward
    uses: {layer4.0.conv1.0: 1}
  - name: layer4.0.conv1.1 +4
    case: batch_norm input=4x512x2x7x7 pass=backward
    uses: {layer4.0.conv1.1: 1, layer4.0.conv2.1: 1, layer4.0.downsample.1: 1, layer4.1.conv1.1: 1, layer4.1.conv2.1: 1}
  - name: layer4.0.conv1.2 +3
    case: relu input=4x512x2x7x7 pass=backward
    uses: {layer4.0.conv1.2: 1, layer4.0.relu: 1, layer4.1.conv1.2: 1, layer4.1.relu: 1}
  - name: layer4.0.conv2.0 +2
    case: conv3d input=4x512x2x7x7 out_channels=512 kernel_size=3 padding=1 bias=false pass=backward
    uses: {layer4.0.conv2.0: 1, layer4.1.conv1.0: 1, layer4.1.conv2.0: 1}
  - name: layer4.0.downsample.0
    case: conv3d input=4x256x4x14x14 out_channels=512 kernel_size=1 stride=2 bias=false pass=backward
    uses: {layer4.0.downsample.0: 1}
  - name: avgpool
    case: adaptive_avg_pool3d input=4x512x2x7x7 output_size=1 pass=backward
    uses: {avgpool: 1}
  - name: fc
    case: linear input=4x512 out_features=400 pass=backward
    uses: {fc: 1}
  - name: stem.0
    case: conv3d input=4x3x16x112x112 out_channels=64 kernel_size=3x7x7 stride=1x2x2 padding=1x3x3 bias=false dtype=float16 layout=channels_last pass=backward input.requires_grad=false
    uses: {stem.0: 1}
  - name: stem.1 +4
    case: batch_norm input=4x64x16x56x56 dtype=float16 layout=channels_last pass=backward
    uses: {stem.1: 1, layer1.0.conv1.1: 1, layer1.0.conv2.1: 1, layer1.1.conv1.1: 1, layer1.1.conv2.1: 1}
  - name: stem.2 +4
    case: relu input=4x64x16x56x56 dtype=float16 layout=channels_last pass=backward
    uses: {stem.2: 1, layer1.0.conv1.2: 1, layer1.0.relu: 1, layer1.1.conv1.2: 1, layer1.1.relu: 1}
  - name: layer1.0.conv1.0 +3
    case: conv3d input=4x64x16x56x56 out_channels=64 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer1.0.conv1.0: 1, layer1.0.conv2.0: 1, layer1.1.conv1.0: 1, layer1.1.conv2.0: 1}
  - name: layer2.0.conv1.0
    case: conv3d input=4x64x16x56x56 out_channels=128 kernel_size=3 stride=2 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer2.0.conv1.0: 1}
  - name: layer2.0.conv1.1 +4
    case: batch_norm input=4x128x8x28x28 dtype=float16 layout=channels_last pass=backward
    uses: {layer2.0.conv1.1: 1, layer2.0.conv2.1: 1, layer2.0.downsample.1: 1, layer2.1.conv1.1: 1, layer2.1.conv2.1: 1}
  - name: layer2.0.conv1.2 +3
    case: relu input=4x128x8x28x28 dtype=float16 layout=channels_last pass=backward
    uses: {layer2.0.conv1.2: 1, layer2.0.relu: 1, layer2.1.conv1.2: 1, layer2.1.relu: 1}
  - name: layer2.0.conv2.0 +2
    case: conv3d input=4x128x8x28x28 out_channels=128 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer2.0.conv2.0: 1, layer2.1.conv1.0: 1, layer2.1.conv2.0: 1}
  - name: layer2.0.downsample.0
    case: conv3d input=4x64x16x56x56 out_channels=128 kernel_size=1 stride=2 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer2.0.downsample.0: 1}
  - name: layer3.0.conv1.0
    case: conv3d input=4x128x8x28x28 out_channels=256 kernel_size=3 stride=2 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer3.0.conv1.0: 1}
  - name: layer3.0.conv1.1 +4
    case: batch_norm input=4x256x4x14x14 dtype=float16 layout=channels_last pass=backward
    uses: {layer3.0.conv1.1: 1, layer3.0.conv2.1: 1, layer3.0.downsample.1: 1, layer3.1.conv1.1: 1, layer3.1.conv2.1: 1}
  - name: layer3.0.conv1.2 +3
    case: relu input=4x256x4x14x14 dtype=float16 layout=channels_last pass=backward
    uses: {layer3.0.conv1.2: 1, layer3.0.relu: 1, layer3.1.conv1.2: 1, layer3.1.relu: 1}
  - name: layer3.0.conv2.0 +2
    case: conv3d input=4x256x4x14x14 out_channels=256 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer3.0.conv2.0: 1, layer3.1.conv1.0: 1, layer3.1.conv2.0: 1}
  - name: layer3.0.downsample.0
    case: conv3d input=4x128x8x28x28 out_channels=256 kernel_size=1 stride=2 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer3.0.downsample.0: 1}
  - name: layer4.0.conv1.0
    case: conv3d input=4x256x4x14x14 out_channels=512 kernel_size=3 stride=2 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer4.0.conv1.0: 1}
  - name: layer4.0.conv1.1 +4
    case: batch_norm input=4x512x2x7x7 dtype=float16 layout=channels_last pass=backward
    uses: {layer4.0.conv1.1: 1, layer4.0.conv2.1: 1, layer4.0.downsample.1: 1, layer4.1.conv1.1: 1, layer4.1.conv2.1: 1}
  - name: layer4.0.conv1.2 +2
    case: relu input=4x512x2x7x7 dtype=float16 layout=channels_last pass=backward
    uses: {layer4.0.conv1.2: 1, layer4.0.relu: 1, layer4.1.conv1.2: 1}
  - name: layer4.0.conv2.0 +2
    case: conv3d input=4x512x2x7x7 out_channels=512 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer4.0.conv2.0: 1, layer4.1.conv1.0: 1, layer4.1.conv2.0: 1}
  - name: layer4.0.downsample.0
    case: conv3d input=4x256x4x14x14 out_channels=512 kernel_size=1 stride=2 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer4.0.downsample.0: 1}
  - name: layer4.1.relu
    case: relu input=4x512x2x7x7 dtype=float16 pass=backward input.layout=channels_last
    uses: {layer4.1.relu: 1}
  - name: avgpool
    case: adaptive_avg_pool3d input=4x512x2x7x7 output_size=1 dtype=float16 pass=backward input.layout=channels_last
    uses: {avgpool: 1}
  - name: fc
    case: linear input=4x512 out_features=400 dtype=float16 pass=backward
    uses: {fc: 1}
  - name: stem.0
    case: conv3d input=4x3x16x112x112 out_channels=64 kernel_size=3x7x7 stride=1x2x2 padding=1x3x3 bias=false dtype=bfloat16
    uses: {stem.0: 1}
  - name: stem.1 +4
    case: batch_norm input=4x64x16x56x56 dtype=bfloat16 training=false
    uses: {stem.1: 1, layer1.0.conv1.1: 1, layer1.0.conv2.1: 1, layer1.1.conv1.1: 1, layer1.1.conv2.1: 1}
  - name: stem.2 +4
    case: relu input=4x64x16x56x56 dtype=bfloat16
    uses: {stem.2: 1, layer1.0.conv1.2: 1, layer1.0.relu: 1, layer1.1.conv1.2: 1, layer1.1.relu: 1}
  - name: layer1.0.conv1.0 +3
    case: conv3d input=4x64x16x56x56 out_channels=64 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {layer1.0.conv1.0: 1, layer1.0.conv2.0: 1, layer1.1.conv1.0: 1, layer1.1.conv2.0: 1}
  - name: layer2.0.conv1.0
    case: conv3d input=4x64x16x56x56 out_channels=128 kernel_size=3 stride=2 padding=1 bias=false dtype=bfloat16
    uses: {layer2.0.conv1.0: 1}
  - name: layer2.0.conv1.1 +4
    case: batch_norm input=4x128x8x28x28 dtype=bfloat16 training=false
    uses: {layer2.0.conv1.1: 1, layer2.0.conv2.1: 1, layer2.0.downsample.1: 1, layer2.1.conv1.1: 1, layer2.1.conv2.1: 1}
  - name: layer2.0.conv1.2 +3
    case: relu input=4x128x8x28x28 dtype=bfloat16
    uses: {layer2.0.conv1.2: 1, layer2.0.relu: 1, layer2.1.conv1.2: 1, layer2.1.relu: 1}
  - name: layer2.0.conv2.0 +2
    case: conv3d input=4x128x8x28x28 out_channels=128 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {layer2.0.conv2.0: 1, layer2.1.conv1.0: 1, layer2.1.conv2.0: 1}
  - name: layer2.0.downsample.0
    case: conv3d input=4x64x16x56x56 out_channels=128 kernel_size=1 stride=2 bias=false dtype=bfloat16
    uses: {layer2.0.downsample.0: 1}
  - name: layer3.0.conv1.0
    case: conv3d input=4x128x8x28x28 out_channels=256 kernel_size=3 stride=2 padding=1 bias=false dtype=bfloat16
    uses: {layer3.0.conv1.0: 1}
  - name: layer3.0.conv1.1 +4
    case: batch_norm input=4x256x4x14x14 dtype=bfloat16 training=false
    uses: {layer3.0.conv1.1: 1, layer3.0.conv2.1: 1, layer3.0.downsample.1: 1, layer3.1.conv1.1: 1, layer3.1.conv2.1: 1}
  - name: layer3.0.conv1.2 +3
    case: relu input=4x256x4x14x14 dtype=bfloat16
    uses: {layer3.0.conv1.2: 1, layer3.0.relu: 1, layer3.1.conv1.2: 1, layer3.1.relu: 1}
  - name: layer3.0.conv2.0 +2
    case: conv3d input=4x256x4x14x14 out_channels=256 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {layer3.0.conv2.0: 1, layer3.1.conv1.0: 1, layer3.1.conv2.0: 1}
  - name: layer3.0.downsample.0
    case: conv3d input=4x128x8x28x28 out_channels=256 kernel_size=1 stride=2 bias=false dtype=bfloat16
    uses: {layer3.0.downsample.0: 1}
  - name: layer4.0.conv1.0
    case: conv3d input=4x256x4x14x14 out_channels=512 kernel_size=3 stride=2 padding=1 bias=false dtype=bfloat16
    uses: {layer4.0.conv1.0: 1}
  - name: layer4.0.conv1.1 +4
    case: batch_norm input=4x512x2x7x7 dtype=bfloat16 training=false
    uses: {layer4.0.conv1.1: 1, layer4.0.conv2.1: 1, layer4.0.downsample.1: 1, layer4.1.conv1.1: 1, layer4.1.conv2.1: 1}
  - name: layer4.0.conv1.2 +3
    case: relu input=4x512x2x7x7 dtype=bfloat16
    uses: {layer4.0.conv1.2: 1, layer4.0.relu: 1, layer4.1.conv1.2: 1, layer4.1.relu: 1}
  - name: layer4.0.conv2.0 +2
    case: conv3d input=4x512x2x7x7 out_channels=512 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {layer4.0.conv2.0: 1, layer4.1.conv1.0: 1, layer4.1.conv2.0: 1}
  - name: layer4.0.downsample.0
    case: conv3d input=4x256x4x14x14 out_channels=512 kernel_size=1 stride=2 bias=false dtype=bfloat16
    uses: {layer4.0.downsample.0: 1}
  - name: avgpool
    case: adaptive_avg_pool3d input=4x512x2x7x7 output_size=1 dtype=bfloat16
    uses: {avgpool: 1}
  - name: fc
    case: linear input=4x512 out_features=400 dtype=bfloat16
    uses: {fc: 1}
