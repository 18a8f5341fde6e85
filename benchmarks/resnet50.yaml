description: The layers of tools/zoo.py resnet50
left_out:
  - 10,491 calls that make, view, copy or combine tensors element by element
cases:
  - name: conv1
    case: conv2d input=32x3x224x224 out_channels=64 kernel_size=7 stride=2 padding=3 bias=false pass=backward input.requires_grad=false
    uses: {conv1: 1}
  - name: bn1
    case: batch_norm input=32x64x112x112 pass=backward
    uses: {bn1: 1}
  - name: relu
    case: relu input=32x64x112x112 pass=backward
    uses: {relu: 1}
  - name: maxpool
    case: max_pool2d input=32x64x112x112 kernel_size=3 stride=2 padding=1 pass=backward
    uses: {maxpool: 1}
  - name: layer1.0.conv1
    case: conv2d input=32x64x56x56 out_channels=64 kernel_size=1 bias=false pass=backward
    uses: {layer1.0.conv1: 1}
  - name: layer1.0.bn1 +5
    case: batch_norm input=32x64x56x56 pass=backward
    uses: {layer1.0.bn1: 1, layer1.0.bn2: 1, layer1.1.bn1: 1, layer1.1.bn2: 1, layer1.2.bn1: 1, layer1.2.bn2: 1}
  - name: layer1.0.relu +2
    case: relu input=32x64x56x56 pass=backward
    uses: {layer1.0.relu: 2, layer1.1.relu: 2, layer1.2.relu: 2}
  - name: layer1.0.conv2 +2
    case: conv2d input=32x64x56x56 out_channels=64 kernel_size=3 padding=1 bias=false pass=backward
    uses: {layer1.0.conv2: 1, layer1.1.conv2: 1, layer1.2.conv2: 1}
  - name: layer1.0.conv3 +3
    case: conv2d input=32x64x56x56 out_channels=256 kernel_size=1 bias=false pass=backward
    uses: {layer1.0.conv3: 1, layer1.0.downsample.0: 1, layer1.1.conv3: 1, layer1.2.conv3: 1}
  - name: layer1.0.bn3 +3
    case: batch_norm input=32x256x56x56 pass=backward
    uses: {layer1.0.bn3: 1, layer1.0.downsample.1: 1, layer1.1.bn3: 1, layer1.2.bn3: 1}
  - name: layer1.0.relu +2
    case: relu input=32x256x56x56 pass=backward
    uses: {layer1.0.relu: 1, layer1.1.relu: 1, layer1.2.relu: 1}
  - name: layer1.1.conv1 +1
    case: conv2d input=32x256x56x56 out_channels=64 kernel_size=1 bias=false pass=backward
    uses: {layer1.1.conv1: 1, layer1.2.conv1: 1}
  - name: layer2.0.conv1
    case: conv2d input=32x256x56x56 out_channels=128 kernel_size=1 bias=false pass=backward
    uses: {layer2.0.conv1: 1}
  - name: layer2.0.bn1
    case: batch_norm input=32x128x56x56 pass=backward
    uses: {layer2.0.bn1: 1}
  - name: layer2.0.relu
    case: relu input=32x128x56x56 pass=backward
    uses: {layer2.0.relu: 1}
  - name: layer2.0.conv2
    case: conv2d input=32x128x56x56 out_channels=128 kernel_size=3 stride=2 padding=1 bias=false pass=backward
    uses: {layer2.0.conv2: 1}
  - name: layer2.0.bn2 +6
    case: batch_norm input=32x128x28x28 pass=backward
    uses: {layer2.0.bn2: 1, layer2.1.bn1: 1, layer2.1.bn2: 1, layer2.2.bn1: 1, layer2.2.bn2: 1, layer2.3.bn1: 1, layer2.3.bn2: 1}
  - name: layer2.0.relu +3
    case: relu input=32x128x28x28 pass=backward
    uses: {layer2.0.relu: 1, layer2.1.relu: 2, layer2.2.relu: 2, layer2.3.relu: 2}
  - name: layer2.0.conv3 +3
    case: conv2d input=32x128x28x28 out_channels=512 kernel_size=1 bias=false pass=backward
    uses: {layer2.0.conv3: 1, layer2.1.conv3: 1, layer2.2.conv3: 1, layer2.3.conv3: 1}
  - name: layer2.0.bn3 +4
    case: batch_norm input=32x512x28x28 pass=backward
    uses: {layer2.0.bn3: 1, layer2.0.downsample.1: 1, layer2.1.bn3: 1, layer2.2.bn3: 1, layer2.3.bn3: 1}
  - name: layer2.0.downsample.0
    case: conv2d input=32x256x56x56 out_channels=512 kernel_size=1 stride=2 bias=false pass=backward
    uses: {layer2.0.downsample.0: 1}
  - name: layer2.0.relu +3
    case: relu input=32x512x28x28 pass=backward
    uses: {layer2.0.relu: 1, layer2.1.relu: 1, layer2.2.relu: 1, layer2.3.relu: 1}
  - name: layer2.1.conv1 +2
    case: conv2d input=32x512x28x28 out_channels=128 kernel_size=1 bias=false pass=backward
    uses: {layer2.1.conv1: 1, layer2.2.conv1: 1, layer2.3.conv1: 1}
  - name: layer2.1.conv2 +2
    case: conv2d input=32x128x28x28 out_channels=128 kernel_size=3 padding=1 bias=false pass=backward
    uses: {layer2.1.conv2: 1, layer2.2.conv2: 1, layer2.3.conv2: 1}
  - name: layer3.0.conv1
    case: conv2d input=32x512x28x28 out_channels=256 kernel_size=1 bias=false pass=backward
    uses: {layer3.0.conv1: 1}
  - name: layer3.0.bn1
    case: batch_norm input=32x256x28x28 pass=backward
    uses: {layer3.0.bn1: 1}
  - name: layer3.0.relu
    case: relu input=32x256x28x28 pass=backward
    uses: {layer3.0.relu: 1}
  - name: layer3.0.conv2
    case: conv2d input=32x256x28x28 out_channels=256 kernel_size=3 stride=2 padding=1 bias=false pass=backward
    uses: {layer3.0.conv2: 1}
  - name: layer3.0.bn2 +10
    case: batch_norm input=32x256x14x14 pass=backward
    uses: {layer3.0.bn2: 1, layer3.1.bn1: 1, layer3.1.bn2: 1, layer3.2.bn1: 1, layer3.2.bn2: 1, layer3.3.bn1: 1, layer3.3.bn2: 1, layer3.4.bn1: 1, layer3.4.bn2: 1, layer3.5.bn1: 1, layer3.5.bn2: 1}
  - name: layer3.0.relu +5
    case: relu input=32x256x14x14 pass=backward
    uses: {layer3.0.relu: 1, layer3.1.relu: 2, layer3.2.relu: 2, layer3.3.relu: 2, layer3.4.relu: 2, layer3.5.relu: 2}
  - name: layer3.0.conv3 +5
    case: conv2d input=32x256x14x14 out_channels=1024 kernel_size=1 bias=false pass=backward
    uses: {layer3.0.conv3: 1, layer3.1.conv3: 1, layer3.2.conv3: 1, layer3.3.conv3: 1, layer3.4.conv3: 1, layer3.5.conv3: 1}
  - name: layer3.0.bn3 +6
    case: batch_norm input=32x1024x14x14 pass=backward
    uses: {layer3.0.bn3: 1, layer3.0.downsample.1: 1, layer3.1.bn3: 1, layer3.2.bn3: 1, layer3.3.bn3: 1, layer3.4.bn3: 1, layer3.5.bn3: 1}
  - name: layer3.0.downsample.0
    case: conv2d input=32x512x28x28 out_channels=1024 kernel_size=1 stride=2 bias=false pass=backward
    uses: {layer3.0.downsample.0: 1}
  - name: layer3.0.relu +5
    case: relu input=32x1024x14x14 pass=backward
    uses: {layer3.0.relu: 1, layer3.1.relu: 1, layer3.2.relu: 1, layer3.3.relu: 1, layer3.4.relu: 1, layer3.5.relu: 1}
  - name: layer3.1.conv1 +4
    case: conv2d input=32x1024x14x14 out_channels=256 kernel_size=1 bias=false pass=backward
    uses: {layer3.1.conv1: 1, layer3.2.conv1: 1, layer3.3.conv1: 1, layer3.4.conv1: 1, layer3.5.conv1: 1}
  - name: layer3.1.conv2 +4
    case: conv2d input=32x256x14x14 out_channels=256 kernel_size=3 padding=1 bias=false pass=backward
    uses: {layer3.1.conv2: 1, layer3.2.conv2: 1, layer3.3.conv2: 1, layer3.4.conv2: 1, layer3.5.conv2: 1}
  - name: layer4.0.conv1
    case: conv2d input=32x1024x14x14 out_channels=512 kernel_size=1 bias=false pass=backward
    uses: {layer4.0.conv1: 1}
  - name: layer4.0.bn1
    case: batch_norm input=32x512x14x14 pass=backward
    uses: {layer4.0.bn1: 1}
  - name: layer4.0.relu
    case: relu input=32x512x14x14 pass=backward
    uses: {layer4.0.relu: 1}
  - name: layer4.0.conv2
    case: conv2d input=32x512x14x14 out_channels=512 kernel_size=3 stride=2 padding=1 bias=false pass=backward
    uses: {layer4.0.conv2: 1}
  - name: layer4.0.bn2 +4
    case: batch_norm input=32x512x7x7 pass=backward
    uses: {layer4.0.bn2: 1, layer4.1.bn1: 1, layer4.1.bn2: 1, layer4.2.bn1: 1, layer4.2.bn2: 1}
  - name: layer4.0.relu +2
    case: relu input=32x512x7x7 pass=backward
    uses: {layer4.0.relu: 1, layer4.1.relu: 2, layer4.2.relu: 2}
  - name: layer4.0.conv3 +2
    case: conv2d input=32x512x7x7 out_channels=2048 kernel_size=1 bias=false pass=backward
    uses: {layer4.0.conv3: 1, layer4.1.conv3: 1, layer4.2.conv3: 1}
  - name: layer4.0.bn3 +3
    case: batch_norm input=32x2048x7x7 pass=backward
    uses: {layer4.0.bn3: 1, layer4.0.downsample.1: 1, layer4.1.bn3: 1, layer4.2.bn3: 1}
  - name: layer4.0.downsample.0
    case: conv2d input=32x1024x14x14 out_channels=2048 kernel_size=1 stride=2 bias=false pass=backward
    uses: {layer4.0.downsample.0: 1}
  - name: layer4.0.relu +2
    case: relu input=32x2048x7x7 pass=backward
    uses: {layer4.0.relu: 1, layer4.1.relu: 1, layer4.2.relu: 1}
  - name: layer4.1.conv1 +1
    case: conv2d input=32x2048x7x7 out_channels=512 kernel_size=1 bias=false pass=backward
    uses: {layer4.1.conv1: 1, layer4.2.conv1: 1}
  - name: layer4.1.conv2 +1
    case: conv2d input=32x512x7x7 out_channels=512 kernel_size=3 padding=1 bias=false pass=backward
    uses: {layer4.1.conv2: 1, layer4.2.conv2: 1}
  - name: avgpool
    case: adaptive_avg_pool2d input=32x2048x7x7 output_size=1 pass=backward
    uses: {avgpool: 1}
  - name: fc
    case: linear input=32x2048 out_features=1000 pass=backward
    uses: {fc: 1}
  - name: conv1
    case: conv2d input=32x3x224x224 out_channels=64 kernel_size=7 stride=2 padding=3 bias=false dtype=float16 layout=channels_last pass=backward input.requires_grad=false
    uses: {conv1: 1}
  - name: bn1
    case: batch_norm input=32x64x112x112 dtype=float16 layout=channels_last pass=backward
    uses: {bn1: 1}
  - name: relu
    case: relu input=32x64x112x112 dtype=float16 layout=channels_last pass=backward
    uses: {relu: 1}
  - name: maxpool
    case: max_pool2d input=32x64x112x112 kernel_size=3 stride=2 padding=1 dtype=float16 layout=channels_last pass=backward
    uses: {maxpool: 1}
  - name: layer1.0.conv1
    case: conv2d input=32x64x56x56 out_channels=64 kernel_size=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer1.0.conv1: 1}
  - name: layer1.0.bn1 +5
    case: batch_norm input=32x64x56x56 dtype=float16 layout=channels_last pass=backward
    uses: {layer1.0.bn1: 1, layer1.0.bn2: 1, layer1.1.bn1: 1, layer1.1.bn2: 1, layer1.2.bn1: 1, layer1.2.bn2: 1}
  - name: layer1.0.relu +2
    case: relu input=32x64x56x56 dtype=float16 layout=channels_last pass=backward
    uses: {layer1.0.relu: 2, layer1.1.relu: 2, layer1.2.relu: 2}
  - name: layer1.0.conv2 +2
    case: conv2d input=32x64x56x56 out_channels=64 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer1.0.conv2: 1, layer1.1.conv2: 1, layer1.2.conv2: 1}
  - name: layer1.0.conv3 +3
    case: conv2d input=32x64x56x56 out_channels=256 kernel_size=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer1.0.conv3: 1, layer1.0.downsample.0: 1, layer1.1.conv3: 1, layer1.2.conv3: 1}
  - name: layer1.0.bn3 +3
    case: batch_norm input=32x256x56x56 dtype=float16 layout=channels_last pass=backward
    uses: {layer1.0.bn3: 1, layer1.0.downsample.1: 1, layer1.1.bn3: 1, layer1.2.bn3: 1}
  - name: layer1.0.relu +2
    case: relu input=32x256x56x56 dtype=float16 layout=channels_last pass=backward
    uses: {layer1.0.relu: 1, layer1.1.relu: 1, layer1.2.relu: 1}
  - name: layer1.1.conv1 +1
    case: conv2d input=32x256x56x56 out_channels=64 kernel_size=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer1.1.conv1: 1, layer1.2.conv1: 1}
  - name: layer2.0.conv1
    case: conv2d input=32x256x56x56 out_channels=128 kernel_size=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer2.0.conv1: 1}
  - name: layer2.0.bn1
    case: batch_norm input=32x128x56x56 dtype=float16 layout=channels_last pass=backward
    uses: {layer2.0.bn1: 1}
  - name: layer2.0.relu
    case: relu input=32x128x56x56 dtype=float16 layout=channels_last pass=backward
    uses: {layer2.0.relu: 1}
  - name: layer2.0.conv2
    case: conv2d input=32x128x56x56 out_channels=128 kernel_size=3 stride=2 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer2.0.conv2: 1}
  - name: layer2.0.bn2 +6
    case: batch_norm input=32x128x28x28 dtype=float16 layout=channels_last pass=backward
    uses: {layer2.0.bn2: 1, layer2.1.bn1: 1, layer2.1.bn2: 1, layer2.2.bn1: 1, layer2.2.bn2: 1, layer2.3.bn1: 1, layer2.3.bn2: 1}
  - name: layer2.0.relu +3
    case: relu input=32x128x28x28 dtype=float16 layout=channels_last pass=backward
    uses: {layer2.0.relu: 1, layer2.1.relu: 2, layer2.2.relu: 2, layer2.3.relu: 2}
  - name: layer2.0.conv3 +3
    case: conv2d input=32x128x28x28 out_channels=512 kernel_size=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer2.0.conv3: 1, layer2.1.conv3: 1, layer2.2.conv3: 1, layer2.3.conv3: 1}
  - name: layer2.0.bn3 +4
    case: batch_norm input=32x512x28x28 dtype=float16 layout=channels_last pass=backward
    uses: {layer2.0.bn3: 1, layer2.0.downsample.1: 1, layer2.1.bn3: 1, layer2.2.bn3: 1, layer2.3.bn3: 1}
  - name: layer2.0.downsample.0
    case: conv2d input=32x256x56x56 out_channels=512 kernel_size=1 stride=2 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer2.0.downsample.0: 1}
  - name: layer2.0.relu +3
    case: relu input=32x512x28x28 dtype=float16 layout=channels_last pass=backward
    uses: {layer2.0.relu: 1, layer2.1.relu: 1, layer2.2.relu: 1, layer2.3.relu: 1}
  - name: layer2.1.conv1 +2
    case: conv2d input=32x512x28x28 out_channels=128 kernel_size=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer2.1.conv1: 1, layer2.2.conv1: 1, layer2.3.conv1: 1}
  - name: layer2.1.conv2 +2
    case: conv2d input=32x128x28x28 out_channels=128 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer2.1.conv2: 1, layer2.2.conv2: 1, layer2.3.conv2: 1}
  - name: layer3.0.conv1
    case: conv2d input=32x512x28x28 out_channels=256 kernel_size=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer3.0.conv1: 1}
  - name: layer3.0.bn1
    case: batch_norm input=32x256x28x28 dtype=float16 layout=channels_last pass=backward
    uses: {layer3.0.bn1: 1}
  - name: layer3.0.relu
    case: relu input=32x256x28x28 dtype=float16 layout=channels_last pass=backward
    uses: {layer3.0.relu: 1}
  - name: layer3.0.conv2
    case: conv2d input=32x256x28x28 out_channels=256 kernel_size=3 stride=2 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer3.0.conv2: 1}
  - name: layer3.0.bn2 +10
    case: batch_norm input=32x256x14x14 dtype=float16 layout=channels_last pass=backward
    uses: {layer3.0.bn2: 1, layer3.1.bn1: 1, layer3.1.bn2: 1, layer3.2.bn1: 1, layer3.2.bn2: 1, layer3.3.bn1: 1, layer3.3.bn2: 1, layer3.4.bn1: 1, layer3.4.bn2: 1, layer3.5.bn1: 1, layer3.5.bn2: 1}
  - name: layer3.0.relu +5
    case: relu input=32x256x14x14 dtype=float16 layout=channels_last pass=backward
    uses: {layer3.0.relu: 1, layer3.1.relu: 2, layer3.2.relu: 2, layer3.3.relu: 2, layer3.4.relu: 2, layer3.5.relu: 2}
  - name: layer3.0.conv3 +5
    case: conv2d input=32x256x14x14 out_channels=1024 kernel_size=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer3.0.conv3: 1, layer3.1.conv3: 1, layer3.2.conv3: 1, layer3.3.conv3: 1, layer3.4.conv3: 1, layer3.5.conv3: 1}
  - name: layer3.0.bn3 +6
    case: batch_norm input=32x1024x14x14 dtype=float16 layout=channels_last pass=backward
    uses: {layer3.0.bn3: 1, layer3.0.downsample.1: 1, layer3.1.bn3: 1, layer3.2.bn3: 1, layer3.3.bn3: 1, layer3.4.bn3: 1, layer3.5.bn3: 1}
  - name: layer3.0.downsample.0
    case: conv2d input=32x512x28x28 out_channels=1024 kernel_size=1 stride=2 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer3.0.downsample.0: 1}
  - name: layer3.0.relu +5
    case: relu input=32x1024x14x14 dtype=float16 layout=channels_last pass=backward
    uses: {layer3.0.relu: 1, layer3.1.relu: 1, layer3.2.relu: 1, layer3.3.relu: 1, layer3.4.relu: 1, layer3.5.relu: 1}
  - name: layer3.1.conv1 +4
    case: conv2d input=32x1024x14x14 out_channels=256 kernel_size=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer3.1.conv1: 1, layer3.2.conv1: 1, layer3.3.conv1: 1, layer3.4.conv1: 1, layer3.5.conv1: 1}
  - name: layer3.1.conv2 +4
    case: conv2d input=32x256x14x14 out_channels=256 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer3.1.conv2: 1, layer3.2.conv2: 1, layer3.3.conv2: 1, layer3.4.conv2: 1, layer3.5.conv2: 1}
  - name: layer4.0.conv1
    case: conv2d input=32x1024x14x14 out_channels=512 kernel_size=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer4.0.conv1: 1}
  - name: layer4.0.bn1
    case: batch_norm input=32x512x14x14 dtype=float16 layout=channels_last pass=backward
    uses: {layer4.0.bn1: 1}
  - name: layer4.0.relu
    case: relu input=32x512x14x14 dtype=float16 layout=channels_last pass=backward
    uses: {layer4.0.relu: 1}
  - name: layer4.0.conv2
    case: conv2d input=32x512x14x14 out_channels=512 kernel_size=3 stride=2 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer4.0.conv2: 1}
  - name: layer4.0.bn2 +4
    case: batch_norm input=32x512x7x7 dtype=float16 layout=channels_last pass=backward
    uses: {layer4.0.bn2: 1, layer4.1.bn1: 1, layer4.1.bn2: 1, layer4.2.bn1: 1, layer4.2.bn2: 1}
  - name: layer4.0.relu +2
    case: relu input=32x512x7x7 dtype=float16 layout=channels_last pass=backward
    uses: {layer4.0.relu: 1, layer4.1.relu: 2, layer4.2.relu: 2}
  - name: layer4.0.conv3 +2
    case: conv2d input=32x512x7x7 out_channels=2048 kernel_size=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer4.0.conv3: 1, layer4.1.conv3: 1, layer4.2.conv3: 1}
  - name: layer4.0.bn3 +3
    case: batch_norm input=32x2048x7x7 dtype=float16 layout=channels_last pass=backward
    uses: {layer4.0.bn3: 1, layer4.0.downsample.1: 1, layer4.1.bn3: 1, layer4.2.bn3: 1}
  - name: layer4.0.downsample.0
    case: conv2d input=32x1024x14x14 out_channels=2048 kernel_size=1 stride=2 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer4.0.downsample.0: 1}
  - name: layer4.0.relu +1
    case: relu input=32x2048x7x7 dtype=float16 layout=channels_last pass=backward
    uses: {layer4.0.relu: 1, layer4.1.relu: 1}
  - name: layer4.1.conv1 +1
    case: conv2d input=32x2048x7x7 out_channels=512 kernel_size=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer4.1.conv1: 1, layer4.2.conv1: 1}
  - name: layer4.1.conv2 +1
    case: conv2d input=32x512x7x7 out_channels=512 kernel_size=3 padding=1 bias=false dtype=float16 layout=channels_last pass=backward
    uses: {layer4.1.conv2: 1, layer4.2.conv2: 1}
  - name: layer4.2.relu
    case: relu input=32x2048x7x7 dtype=float16 pass=backward input.layout=channels_last
    uses: {layer4.2.relu: 1}
  - name: avgpool
    case: adaptive_avg_pool2d input=32x2048x7x7 output_size=1 dtype=float16 pass=backward input.layout=channels_last
    uses: {avgpool: 1}
  - name: fc
    case: linear input=32x2048 out_features=1000 dtype=float16 pass=backward
    uses: {fc: 1}
  - name: conv1
    case: conv2d input=32x3x224x224 out_channels=64 kernel_size=7 stride=2 padding=3 bias=false dtype=bfloat16
    uses: {conv1: 1}
  - name: bn1
    case: batch_norm input=32x64x112x112 dtype=bfloat16 training=false
    uses: {bn1: 1}
  - name: relu
    case: relu input=32x64x112x112 dtype=bfloat16
    uses: {relu: 1}
  - name: maxpool
    case: max_pool2d input=32x64x112x112 kernel_size=3 stride=2 padding=1 dtype=bfloat16
    uses: {maxpool: 1}
  - name: layer1.0.conv1
    case: conv2d input=32x64x56x56 out_channels=64 kernel_size=1 bias=false dtype=bfloat16
    uses: {layer1.0.conv1: 1}
  - name: layer1.0.bn1 +5
    case: batch_norm input=32x64x56x56 dtype=bfloat16 training=false
    uses: {layer1.0.bn1: 1, layer1.0.bn2: 1, layer1.1.bn1: 1, layer1.1.bn2: 1, layer1.2.bn1: 1, layer1.2.bn2: 1}
  - name: layer1.0.relu +2
    case: relu input=32x64x56x56 dtype=bfloat16
    uses: {layer1.0.relu: 2, layer1.1.relu: 2, layer1.2.relu: 2}
  - name: layer1.0.conv2 +2
    case: conv2d input=32x64x56x56 out_channels=64 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {layer1.0.conv2: 1, layer1.1.conv2: 1, layer1.2.conv2: 1}
  - name: layer1.0.conv3 +3
    case: conv2d input=32x64x56x56 out_channels=256 kernel_size=1 bias=false dtype=bfloat16
    uses: {layer1.0.conv3: 1, layer1.0.downsample.0: 1, layer1.1.conv3: 1, layer1.2.conv3: 1}
  - name: layer1.0.bn3 +3
    case: batch_norm input=32x256x56x56 dtype=bfloat16 training=false
    uses: {layer1.0.bn3: 1, layer1.0.downsample.1: 1, layer1.1.bn3: 1, layer1.2.bn3: 1}
  - name: layer1.0.relu +2
    case: relu input=32x256x56x56 dtype=bfloat16
    uses: {layer1.0.relu: 1, layer1.1.relu: 1, layer1.2.relu: 1}
  - name: layer1.1.conv1 +1
    case: conv2d input=32x256x56x56 out_channels=64 kernel_size=1 bias=false dtype=bfloat16
    uses: {layer1.1.conv1: 1, layer1.2.conv1: 1}
  - name: layer2.0.conv1
    case: conv2d input=32x256x56x56 out_channels=128 kernel_size=1 bias=false dtype=bfloat16
    uses: {layer2.0.conv1: 1}
  - name: layer2.0.bn1
    case: batch_norm input=32x128x56x56 dtype=bfloat16 training=false
    uses: {layer2.0.bn1: 1}
  - name: layer2.0.relu
    case: relu input=32x128x56x56 dtype=bfloat16
    uses: {layer2.0.relu: 1}
  - name: layer2.0.conv2
    case: conv2d input=32x128x56x56 out_channels=128 kernel_size=3 stride=2 padding=1 bias=false dtype=bfloat16
    uses: {layer2.0.conv2: 1}
  - name: layer2.0.bn2 +6
    case: batch_norm input=32x128x28x28 dtype=bfloat16 training=false
    uses: {layer2.0.bn2: 1, layer2.1.bn1: 1, layer2.1.bn2: 1, layer2.2.bn1: 1, layer2.2.bn2: 1, layer2.3.bn1: 1, layer2.3.bn2: 1}
  - name: layer2.0.relu +3
    case: relu input=32x128x28x28 dtype=bfloat16
    uses: {layer2.0.relu: 1, layer2.1.relu: 2, layer2.2.relu: 2, layer2.3.relu: 2}
  - name: layer2.0.conv3 +3
    case: conv2d input=32x128x28x28 out_channels=512 kernel_size=1 bias=false dtype=bfloat16
    uses: {layer2.0.conv3: 1, layer2.1.conv3: 1, layer2.2.conv3: 1, layer2.3.conv3: 1}
  - name: layer2.0.bn3 +4
    case: batch_norm input=32x512x28x28 dtype=bfloat16 training=false
    uses: {layer2.0.bn3: 1, layer2.0.downsample.1: 1, layer2.1.bn3: 1, layer2.2.bn3: 1, layer2.3.bn3: 1}
  - name: layer2.0.downsample.0
    case: conv2d input=32x256x56x56 out_channels=512 kernel_size=1 stride=2 bias=false dtype=bfloat16
    uses: {layer2.0.downsample.0: 1}
  - name: layer2.0.relu +3
    case: relu input=32x512x28x28 dtype=bfloat16
    uses: {layer2.0.relu: 1, layer2.1.relu: 1, layer2.2.relu: 1, layer2.3.relu: 1}
  - name: layer2.1.conv1 +2
    case: conv2d input=32x512x28x28 out_channels=128 kernel_size=1 bias=false dtype=bfloat16
    uses: {layer2.1.conv1: 1, layer2.2.conv1: 1, layer2.3.conv1: 1}
  - name: layer2.1.conv2 +2
    case: conv2d input=32x128x28x28 out_channels=128 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {layer2.1.conv2: 1, layer2.2.conv2: 1, layer2.3.conv2: 1}
  - name: layer3.0.conv1
    case: conv2d input=32x512x28x28 out_channels=256 kernel_size=1 bias=false dtype=bfloat16
    uses: {layer3.0.conv1: 1}
  - name: layer3.0.bn1
    case: batch_norm input=32x256x28x28 dtype=bfloat16 training=false
    uses: {layer3.0.bn1: 1}
  - name: layer3.0.relu
    case: relu input=32x256x28x28 dtype=bfloat16
    uses: {layer3.0.relu: 1}
  - name: layer3.0.conv2
    case: conv2d input=32x256x28x28 out_channels=256 kernel_size=3 stride=2 padding=1 bias=false dtype=bfloat16
    uses: {layer3.0.conv2: 1}
  - name: layer3.0.bn2 +10
    case: batch_norm input=32x256x14x14 dtype=bfloat16 training=false
    uses: {layer3.0.bn2: 1, layer3.1.bn1: 1, layer3.1.bn2: 1, layer3.2.bn1: 1, layer3.2.bn2: 1, layer3.3.bn1: 1, layer3.3.bn2: 1, layer3.4.bn1: 1, layer3.4.bn2: 1, layer3.5.bn1: 1, layer3.5.bn2: 1}
  - name: layer3.0.relu +5
    case: relu input=32x256x14x14 dtype=bfloat16
    uses: {layer3.0.relu: 1, layer3.1.relu: 2, layer3.2.relu: 2, layer3.3.relu: 2, layer3.4.relu: 2, layer3.5.relu: 2}
  - name: layer3.0.conv3 +5
    case: conv2d input=32x256x14x14 out_channels=1024 kernel_size=1 bias=false dtype=bfloat16
    uses: {layer3.0.conv3: 1, layer3.1.conv3: 1, layer3.2.conv3: 1, layer3.3.conv3: 1, layer3.4.conv3: 1, layer3.5.conv3: 1}
  - name: layer3.0.bn3 +6
    case: batch_norm input=32x1024x14x14 dtype=bfloat16 training=false
    uses: {layer3.0.bn3: 1, layer3.0.downsample.1: 1, layer3.1.bn3: 1, layer3.2.bn3: 1, layer3.3.bn3: 1, layer3.4.bn3: 1, layer3.5.bn3: 1}
  - name: layer3.0.downsample.0
    case: conv2d input=32x512x28x28 out_channels=1024 kernel_size=1 stride=2 bias=false dtype=bfloat16
    uses: {layer3.0.downsample.0: 1}
  - name: layer3.0.relu +5
    case: relu input=32x1024x14x14 dtype=bfloat16
    uses: {layer3.0.relu: 1, layer3.1.relu: 1, layer3.2.relu: 1, layer3.3.relu: 1, layer3.4.relu: 1, layer3.5.relu: 1}
  - name: layer3.1.conv1 +4
    case: conv2d input=32x1024x14x14 out_channels=256 kernel_size=1 bias=false dtype=bfloat16
    uses: {layer3.1.conv1: 1, layer3.2.conv1: 1, layer3.3.conv1: 1, layer3.4.conv1: 1, layer3.5.conv1: 1}
  - name: layer3.1.conv2 +4
    case: conv2d input=32x256x14x14 out_channels=256 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {layer3.1.conv2: 1, layer3.2.conv2: 1, layer3.3.conv2: 1, layer3.4.conv2: 1, layer3.5.conv2: 1}
  - name: layer4.0.conv1
    case: conv2d input=32x1024x14x14 out_channels=512 kernel_size=1 bias=false dtype=bfloat16
    uses: {layer4.0.conv1: 1}
  - name: layer4.0.bn1
    case: batch_norm input=32x512x14x14 dtype=bfloat16 training=false
    uses: {layer4.0.bn1: 1}
  - name: layer4.0.relu
    case: relu input=32x512x14x14 dtype=bfloat16
    uses: {layer4.0.relu: 1}
  - name: layer4.0.conv2
    case: conv2d input=32x512x14x14 out_channels=512 kernel_size=3 stride=2 padding=1 bias=false dtype=bfloat16
    uses: {layer4.0.conv2: 1}
  - name: layer4.0.bn2 +4
    case: batch_norm input=32x512x7x7 dtype=bfloat16 training=false
    uses: {layer4.0.bn2: 1, layer4.1.bn1: 1, layer4.1.bn2: 1, layer4.2.bn1: 1, layer4.2.bn2: 1}
  - name: layer4.0.relu +2
    case: relu input=32x512x7x7 dtype=bfloat16
    uses: {layer4.0.relu: 1, layer4.1.relu: 2, layer4.2.relu: 2}
  - name: layer4.0.conv3 +2
    case: conv2d input=32x512x7x7 out_channels=2048 kernel_size=1 bias=false dtype=bfloat16
    uses: {layer4.0.conv3: 1, layer4.1.conv3: 1, layer4.2.conv3: 1}
  - name: layer4.0.bn3 +3
    case: batch_norm input=32x2048x7x7 dtype=bfloat16 training=false
    uses: {layer4.0.bn3: 1, layer4.0.downsample.1: 1, layer4.1.bn3: 1, layer4.2.bn3: 1}
  - name: layer4.0.downsample.0
    case: conv2d input=32x1024x14x14 out_channels=2048 kernel_size=1 stride=2 bias=false dtype=bfloat16
    uses: {layer4.0.downsample.0: 1}
  - name: layer4.0.relu +2
    case: relu input=32x2048x7x7 dtype=bfloat16
    uses: {layer4.0.relu: 1, layer4.1.relu: 1, layer4.2.relu: 1}
  - name: layer4.1.conv1 +1
    case: conv2d input=32x2048x7x7 out_channels=512 kernel_size=1 bias=false dtype=bfloat16
    uses: {layer4.1.conv1: 1, layer4.2.conv1: 1}
  - name: layer4.1.conv2 +1
    case: conv2d input=32x512x7x7 out_channels=512 kernel_size=3 padding=1 bias=false dtype=bfloat16
    uses: {layer4.1.conv2: 1, layer4.2.conv2: 1}
  - name: avgpool
    case: adaptive_avg_pool2d input=32x2048x7x7 output_size=1 dtype=bfloat16
    uses: {avgpool: 1}
  - name: fc
    case: linear input=32x2048 out_features=1000 dtype=bfloat16
    uses: {fc: 1}
