description: Three questions from forums, each with its neighbours. Some are invalid on purpose; see docs/reports.md
cases:
  # "Is my cuDNN broken?": the transition-up block of FC-DenseNet.
  - name: transition-up
    case: &transition-up >
      conv_transpose2d input=4x80x56x56 out_channels=80 kernel_size=3 stride=2 bias=false
      | center_crop size=112x112 | cat other=4x48x112x112
    matrix:
      dtype: [float32, float16, bfloat16]
      layout: [contiguous, channels_last]
      pass: [forward, backward]
  - name: transition-up-odd-sizes
    case: >
      conv_transpose2d input=1x81x23x31 out_channels=79 kernel_size=3 bias=false pass=backward
      | center_crop size=21x29 | cat other=1x47x21x29
    matrix: {stride: [1, 2, 3], padding: [0, 1]}
  - {name: transition-up-wrong-channels, case: *transition-up, in_channels: 48}
  - {name: transition-up-crop-too-large, case: *transition-up, size: 114x114}
  - {name: transition-up-unequal-sizes, case: *transition-up, other: 4x48x111x111}

  # "Is it fixed yet?": TensorRT 6.0 crashed while building this.
  - name: asymmetric-conv3d
    case: &asymmetric >
      conv3d input=1x1x64x64x64 out_channels=2 kernel_size=3 padding=1 backend=tensorrt workspace=8GiB
      | conv3d out_channels=2 kernel_size=3 stride=2 post_padding=1
    matrix:
      dtype: [float32, float16]
      input: [1x1x64x64x64, 1x1x63x65x33]
      stride: [2, 1, 1x2x3]
      post_padding: [1, 0x1x2]
  # The reporter's RTX 2080 Ti.
  - name: asymmetric-conv3d-for-turing
    case: *asymmetric
    compute_capability: 7.5
    matrix: {dtype: [float32, float16]}

  # "It only works when every sequence is full length."
  - name: unpadded-sequences
    case: &sequences lstm input=6x3x16 hidden_size=32 num_layers=2 bidirectional=true backend=cudnn
    matrix: {lengths: [[6, 6, 6], [5, 5, 5], [6, 4, 2]], pass: [forward, backward]}
  - name: padded-sequences
    case: *sequences
    padded_io: true
    matrix:
      sequence_layout: [seq_major, batch_major]
      lengths: [[6, 6, 6], [5, 5, 5], [3, 6, 2], [6, 0, 2], [7, 6, 2]]
      pass: [forward, backward]
  - name: packed-sequences
    case: *sequences
    sequence_layout: packed
    matrix: {lengths: [[6, 4, 2], [3, 6, 2], [5, 5, 5]], pass: [forward, backward]}
  - name: padded-sequences-on-tensor-cores
    case: *sequences
    lengths: [5, 5, 5]
    padded_io: true
    math_type: tensor_op
    matrix: {dtype: [float32, float16], padding_fill: [0, -1], pass: [forward, backward]}
