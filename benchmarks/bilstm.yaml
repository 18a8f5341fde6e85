description: The layers of tools/zoo.py bilstm
left_out:
  - 877 calls that make, view, copy or combine tensors element by element
cases:
  - name: front.0
    case: conv1d input=16x80x400 out_channels=256 kernel_size=11 stride=2 padding=5 pass=backward input.requires_grad=false
    uses: {front.0: 1}
  - name: front.1
    case: batch_norm input=16x256x200 pass=backward
    uses: {front.1: 1}
  - name: front.2
    case: relu input=16x256x200 pass=backward grad_output.strides=256,1,4096
    uses: {front.2: 1}
  - name: lstm
    case: lstm input=200x16x256 hidden_size=512 num_layers=3 bidirectional=true pass=backward input.strides=1,51200,200
    uses: {lstm: 1}
  - name: head
    case: linear input=200x16x1024 out_features=32 pass=backward
    uses: {head: 1}
  - name: front.0
    case: conv1d input=16x80x400 out_channels=256 kernel_size=11 stride=2 padding=5 dtype=float16 pass=backward input.requires_grad=false
    uses: {front.0: 1}
  - name: front.1
    case: batch_norm input=16x256x200 dtype=float16 pass=backward
    uses: {front.1: 1}
  - name: front.2
    case: relu input=16x256x200 dtype=float16 pass=backward grad_output.strides=256,1,4096
    uses: {front.2: 1}
  - name: lstm
    case: lstm input=200x16x256 hidden_size=512 num_layers=3 bidirectional=true dtype=float16 pass=backward input.strides=1,51200,200
    uses: {lstm: 1}
  - name: head
    case: linear input=200x16x1024 out_features=32 dtype=float16 pass=backward
    uses: {head: 1}
  - name: front.0
    case: conv1d input=16x80x400 out_channels=256 kernel_size=11 stride=2 padding=5 dtype=bfloat16
    uses: {front.0: 1}
  - name: front.1
    case: batch_norm input=16x256x200 dtype=bfloat16 training=false
    uses: {front.1: 1}
  - name: front.2
    case: relu input=16x256x200 dtype=bfloat16
    uses: {front.2: 1}
  - name: lstm
    case: lstm input=200x16x256 hidden_size=512 num_layers=3 bidirectional=true dtype=bfloat16 training=false input.strides=1,51200,200
    uses: {lstm: 1}
  - name: head
    case: linear input=200x16x1024 out_features=32 dtype=bfloat16
    uses: {head: 1}
