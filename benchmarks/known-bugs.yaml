description: Cases that real releases get wrong. The GPU ones need up to 24 GiB of memory.
# A range covers the releases on which the failure was seen. `always: false` marks those that depend on the hardware.
cases:
  - name: large-conv3d-wrong-frames
    case: conv3d input=1x16x80x1282x722 out_channels=16 kernel_size=1x3x3 bias=false dtype=bfloat16 device=cuda
    known_failure:
      {versions: cudnn 9.14, status: wrong, always: false, link: "https://github.com/pytorch/pytorch/issues/163539"}
  - name: attention-nan-gradient
    case: >
      sdpa query=1x1x704x64 key=1x1x704x64 mask=causal dtype=bfloat16 pass=backward
      query.mean=4 key.mean=-4 device=cuda
    known_failure:
      {versions: cudnn 9.19, status: wrong, always: false, link: "https://github.com/pytorch/pytorch/issues/196678"}
  - name: attention-batch-65536
    case: sdpa query=65536x1x1x8 key=65536x1x2x8 mask=full dtype=float16 device=cuda
    known_failure:
      {versions: cudnn 9.19, status: error, always: false, link: "https://github.com/pytorch/pytorch/issues/181235"}
  - name: depthwise-past-32-bit-indexing
    case: >
      conv2d input=1x2x32800x32800 out_channels=2 groups=2 kernel_size=3 padding=1
      dtype=float16 layout=channels_last device=cuda
    known_failure:
      {versions: cudnn 9.14, status: unsupported, link: "https://github.com/pytorch/pytorch/issues/163171"}
  # An illegal access, garbage, or 16 times slower. No report was found.
  - name: cross-attention-in-a-graph
    case: sdpa query=4x8x1024x40 key=4x8x77x40 dtype=bfloat16 pass=backward sdpa_backend=cudnn cuda_graph=true
    known_failure: {versions: cudnn 9.14, status: [crash, wrong], always: false}
  - name: lstm-65536-steps
    case: lstm input=65536x1x1 hidden_size=1 device=cuda
    known_failure:
      {versions: "cudnn >=9.14, <9.20", status: unsupported, link: "https://github.com/pytorch/pytorch/issues/133751"}
  - name: average-pool-in-channels-last # as in Inception-v3
    case: avg_pool2d input=8x192x35x35 kernel_size=3 stride=1 padding=1 layout=channels_last pass=backward device=cuda
    known_failure: {versions: torch 2.11, status: wrong, link: "https://github.com/pytorch/pytorch/issues/188344"}
  - name: max-pool-with-a-huge-dilation
    case: max_pool2d input=5x10x24x24 kernel_size=1 ceil_mode=true dilation=2147483647 device=cuda
    known_failure: {versions: torch 2.11, status: crash, link: "https://github.com/pytorch/pytorch/issues/189664"}
  - name: attention-of-an-empty-batch # cuDNN's path returns None. The report is of an exception in this case
    case: sdpa query=0x4x10x64 key=0x4x24x64 dtype=bfloat16 device=cuda
    known_failure:
      {versions: cudnn 9.19, status: wrong, always: false, link: "https://github.com/pytorch/pytorch/issues/133780"}
  - name: attention-of-an-offset-view
    case: sdpa query=1x1x1x4 key=1x1x1x4 value.offset=1 device=cuda
    known_failure: {versions: torch 2.11, status: crash, link: "https://github.com/pytorch/pytorch/issues/183484"}
  - name: attention-of-one-head-in-channels-last # The report is of a similar case
    case: sdpa query=1x1x1x4 key=1x1x1x4 layout=channels_last device=cuda
    known_failure: {versions: torch 2.11, status: error, link: "https://github.com/pytorch/pytorch/issues/127523"}
  - name: scale-of-a-float8-result # it is ignored
    case: >
      aten._scaled_mm self=64x128 mat2=128x96 scale_a=() scale_b=() scale_result=() scale_result.range=0.1:0.3
      out_dtype=float8_e4m3fn device=cuda
    known_failure:
      {versions: torch 2.11, status: wrong, always: false, link: "https://github.com/pytorch/pytorch/issues/190449"}
  # No report of these eleven was found.
  - name: conv3d-with-long-padding-in-tf32 # right with tf32=false
    case: >
      conv3d input=1x1024x1024x1x1 out_channels=1 kernel_size=1 stride=1024x1x1 padding=1x0x1024
      padding_mode=replicate device=cuda
    known_failure: {versions: "cudnn >=9.14, <9.20", status: wrong, always: false}
  - name: attention-of-keys-with-an-odd-stride
    case: sdpa query=17x16x27x24 key=17x16x27x24 dtype=bfloat16 key.strides=0,0,25,1 device=cuda
    known_failure: {versions: cudnn 9.19, status: wrong, always: false}
  - name: nearest-exact-gradient-goes-next-door # the output reads input 6, and input 5 gets its gradient
    case: interpolate input=1x1x96 size=8 mode=nearest-exact pass=backward device=cuda
    known_failure: {versions: torch 2.11, status: wrong}
  - name: antialias-leaves-tall-outputs-unwritten # from row 524,280
    case: interpolate input=1x1x1x1 size=1048575x1 mode=bilinear antialias=true device=cuda
    known_failure: {versions: torch 2.11, status: wrong}
  - name: batch-norm-with-an-offset-bias
    case: batch_norm input=1x4x1x2 layout=channels_last bias.offset=1 device=cuda
    known_failure: {versions: "cudnn >=9.14, <9.20", status: crash, always: false}
  - name: embedding-renorm-skips-negative-rows # seen with norm_type 0.5 and 3
    case: aten.embedding_renorm self=1x1 indices=1x1 max_norm=-0.5 norm_type=0.5 device=cuda
    known_failure: {versions: torch 2.11, status: wrong}
  - name: unbatched-conv3d-in-channels-last
    case: >
      conv3d input=2x1x2x1 out_channels=2 kernel_size=2x1x1 padding=2x0x0 groups=2 dtype=float64 layout=channels_last
      device=cuda
    known_failure: {versions: torch 2.11, status: wrong, always: false}
  - name: large-conv3d-leaves-its-end-zero
    case: conv3d input=1x16x129x1024x1024 out_channels=16 kernel_size=1x3x3 bias=false dtype=bfloat16 device=cuda
    known_failure: {versions: cudnn 9.19, status: wrong, always: false}
  - name: ctc-loss-of-an-empty-target # cuDNN gives 0
    case: ctc_loss input=12x2x6 target_lengths=0,3 reduction=none device=cuda
    known_failure: {versions: "cudnn >=9.14, <9.20", status: wrong}
  - name: adaptive-max-pool-ignores-deterministic # its gradient varies between calls, where the 2-D layer refuses
    case: adaptive_max_pool3d input=1x1x31x96x65 output_size=65x96x65 pass=backward deterministic=true device=cuda
    known_failure: {versions: torch 2.11, status: wrong}
  - name: conv3d-for-turing-in-float32 # float16 builds
    case: >
      conv3d input=1x1x64x64x64 out_channels=2 kernel_size=3 padding=1 backend=tensorrt workspace=8GiB
      compute_capability=7.5 | conv3d out_channels=2 kernel_size=3 stride=2 post_padding=1
    known_failure: {versions: tensorrt-rtx 1.7, phase: build}
  - name: transposed-conv-for-tensorrt-in-bfloat16
    case: conv_transpose1d input=1x8x1 out_channels=1 kernel_size=1 dtype=bfloat16 backend=tensorrt
    known_failure:
      {versions: "tensorrt-rtx >=1.4, <1.8", phase: build, link: "https://github.com/NVIDIA/TensorRT/issues/4829"}

  - name: sliding-window-attention
    case: sdpa query=1x2x640x32 key=1x2x640x32 mask=window:16 device=cpu
    known_failure:
      {versions: "torch >=2.3, <2.4.1", status: wrong, link: "https://github.com/pytorch/pytorch/issues/127055"}
  # No report of these two was found.
  - name: group-norm-without-affine
    case: group_norm input=2x32x16x16 num_groups=8 affine=false layout=channels_last pass=backward device=cpu
    known_failure: {versions: torch 2.0.0, status: crash, phase: backward}
  - name: stretch-in-bfloat16
    case: interpolate input=2x8x400 scale_factor=1.5 mode=linear dtype=bfloat16 device=cpu
    known_failure: {versions: torch 2.0.0, status: wrong}
  # The report is of a similar case.
  - name: padding-wider-than-input
    case: conv2d input=2x32x2x2 out_channels=1 kernel_size=5x1 stride=3 padding=4 layout=channels_last device=cpu
    known_failure:
      versions: torch >=2.3, <2.7
      status: crash
      always: false
      link: https://github.com/pytorch/pytorch/issues/195394
  # Slow on torch 2.3 with AVX2, not failing: https://github.com/pytorch/pytorch/issues/120982
  - name: inverse-stft
    case: conv_transpose1d input=1x1026x224 out_channels=1 kernel_size=1024 stride=256 device=cpu
  - name: lstm-in-bfloat16
    case: lstm input=5x2x16 hidden_size=32 dtype=bfloat16 device=cpu
    known_failure:
      {versions: torch <2.5, status: error, always: false, link: "https://github.com/pytorch/pytorch/issues/88136"}
  - name: grid-sample-in-float16
    case: grid_sample input=1x3x192x192 grid=1x112x112x2 dtype=float16 device=cpu
    known_failure:
      - {versions: torch <2.6, status: unsupported}
      # It reads memory that was never written, so the garbage varies. The report is of a similar case.
      - {versions: torch >=2.6, status: wrong, always: false, link: "https://github.com/pytorch/pytorch/issues/96429"}
  - name: one-pixel-in-channels-last
    case: >
      conv2d input=2x1x1x1 out_channels=1 kernel_size=2x1 stride=1x2 padding=1x3 layout=channels_last device=cpu
    known_failure:
      versions: torch >=2.3, <2.7
      status: crash
      always: false
      link: https://github.com/pytorch/pytorch/issues/136348
  - name: nearest-gradient-goes-elsewhere
    case: interpolate input=1x1x100 scale_factor=2.005 pass=backward device=cpu
    known_failure: {versions: torch <2.15, status: wrong, link: "https://github.com/pytorch/pytorch/issues/97135"}
  - name: batch-norm-in-channels-last
    case: batch_norm input=16x3x224x224 layout=channels_last device=cpu
    known_failure:
      {versions: torch <2.15, severity: imprecise, link: "https://github.com/pytorch/pytorch/issues/121651"}
  - name: attention-loses-nan
    case: sdpa query=2x4x16x8 key=2x4x16x8 query.mean=nan device=cpu
    known_failure:
      {versions: "torch >=2.5, <2.6", status: wrong, link: "https://github.com/pytorch/pytorch/issues/141128"}
  - name: gelu-of-infinity # with AVX-512
    case: aten.gelu self=16 self.mean=inf device=cpu
    known_failure:
      versions: torch >=2.1, <2.15
      status: wrong
      always: false
      link: https://github.com/pytorch/pytorch/issues/185770
  - name: adaptive-max-pool-index-in-bfloat16 # an index over 256 is rounded
    case: adaptive_max_pool2d input=1x1x1x263 output_size=1x14 dtype=bfloat16 pass=backward device=cpu
    known_failure: {versions: torch <2.11, status: wrong, link: "https://github.com/pytorch/pytorch/pull/159936"}
  - name: nll-loss-in-channels-last
    case: aten.nll_loss2d self=2x2x1x2 target=2x1x2 layout=channels_last pass=backward device=cpu
    known_failure: {versions: torch <2.15, status: error, link: "https://github.com/pytorch/pytorch/issues/175084"}
  - name: vander-has-no-gradient
    case: aten.vander x=2 pass=backward device=cpu
    known_failure: {versions: torch <2.15, status: error, link: "https://github.com/pytorch/pytorch/issues/60197"}
  - name: ldl-of-a-singular-matrix # an internal assertion
    case: aten.linalg_ldl_factor self=2x2 self.std=0 device=cpu
    known_failure: {versions: torch <2.15, status: error, link: "https://github.com/pytorch/pytorch/issues/83624"}
  - name: sort-with-stable-none # an internal assertion
    case: aten.sort.stable self=1x1 device=cpu
    known_failure: {versions: torch <2.2, status: error, link: "https://github.com/pytorch/pytorch/issues/117255"}
  - name: instance-norm-past-65504-values
    case: instance_norm input=1x1x256x260 dtype=float16 device=cpu
    known_failure:
      - {versions: torch <2.2, status: unsupported}
      - {versions: "torch >=2.3, <2.6", status: wrong, link: "https://github.com/pytorch/pytorch/issues/135542"}
  - name: adaptive-average-pool-sums-in-bfloat16
    case: adaptive_avg_pool3d input=1x1x277x1x1 output_size=2x1x1 dtype=bfloat16 device=cpu
    known_failure:
      - {versions: torch <2.1, status: unsupported}
      - {versions: "torch >=2.1, <2.15", status: wrong, link: "https://github.com/pytorch/pytorch/issues/140696"}
  - name: pdist-of-no-rows
    case: aten.pdist self=0x1 pass=backward device=cpu
    known_failure: {versions: torch <2.15, status: crash, link: "https://github.com/pytorch/pytorch/issues/197099"}
  - name: grid-sample-gradient-at-nan
    case: grid_sample input=1x1x1x2 grid=1x1x1x2 padding_mode=border pass=backward grid.mean=nan device=cpu
    known_failure:
      {versions: torch <2.15, status: crash, always: false, link: "https://github.com/pytorch/pytorch/issues/24823"}
  - name: cdist-gradient-of-close-points # by design; compute_mode=donot_use_mm_for_euclid_dist is right
    case: aten.cdist x1=1x1x1x1 x2=1x1x980x1 pass=backward device=cpu
    known_failure: {versions: torch <2.15, status: wrong, link: "https://github.com/pytorch/pytorch/issues/37734"}
  - name: conv3d-with-padding-over-its-kernel # the report is of a similar case
    case: >
      conv3d input=2x1x1x2x1 out_channels=1 kernel_size=1 stride=1x1x2 padding=0x0x3 dilation=1x1x2 layout=channels_last
      device=cpu
    known_failure:
      versions: torch >=2.3, <2.15
      status: crash
      always: false
      link: https://github.com/pytorch/pytorch/issues/195394
  - name: complex-sigmoid-overflows
    case: aten.sigmoid self=1x2 dtype=complex64 self.std=100 device=cpu
    known_failure: {versions: torch <2.15, status: wrong, link: "https://github.com/pytorch/pytorch/issues/135777"}
  - name: mean-loss-overflows-in-float16 # the report is of the same on a GPU
    case: aten.nll_loss2d self=36x1x1x36 target=36x1x36 dtype=float16 self.range=1:100 device=cpu
    known_failure:
      - {versions: torch <2.4, status: unsupported}
      - {versions: "torch >=2.4, <2.15", status: wrong, link: "https://github.com/pytorch/pytorch/issues/85791"}
  - name: pixel-shuffle-of-an-empty-batch # its backward pass is pixel_unshuffle, which the report is of
    case: aten.pixel_shuffle self=0x4x1x1 upscale_factor=2 pass=backward device=cpu
    known_failure: {versions: torch <2.15, status: error, link: "https://github.com/pytorch/pytorch/pull/192816"}
  - name: foreach-mul-gradient-of-a-shared-tensor
    case: aten._foreach_mul.tensor self=(),() other=() pass=backward device=cpu
    known_failure:
      - {versions: torch <2.1, status: unsupported}
      - {versions: "torch >=2.1, <2.15", status: error, link: "https://github.com/pytorch/pytorch/issues/144580"}
  # In oneDNN, on a Xeon with AMX. This gradient is a strided convolution that gives one column. Those are wrong too,
  # and the report is of one.
  - name: transposed-conv-gradient-in-bfloat16
    case: >
      conv_transpose3d input=3x1x2x3x1 out_channels=1 kernel_size=2x1x3 stride=1x1x2 dtype=bfloat16 pass=backward
      device=cpu
    known_failure:
      versions: torch >=2.3, <2.15
      status: wrong
      always: false
      link: https://github.com/pytorch/pytorch/issues/169688
  # No report of the rest was found.
  - name: matrix-exponential-in-bfloat16 # even that of the identity is garbage
    case: aten.linalg_matrix_exp self=5x5 dtype=bfloat16 device=cpu
    known_failure: {versions: torch <2.15, status: wrong}
  - name: window-wholly-in-the-padding # its gradient is written out of bounds
    case: max_pool3d input=2x3x4x2x2 kernel_size=2 stride=1 padding=1 dilation=3 pass=backward device=cpu
    known_failure: {versions: torch <2.15, status: [wrong, crash]}
  - name: antialias-to-one-column # every row repeats the first
    case: interpolate input=1x1x8x8 size=4x1 mode=bilinear antialias=true device=cpu
    known_failure: {versions: torch <2.15, status: wrong}
  - name: group-norm-with-a-large-mean
    case: group_norm input=2x32x16x16 num_groups=8 layout=channels_last input.mean=1000 device=cpu
    known_failure: {versions: torch <2.15, status: wrong}
  - name: layer-norm-gradient-in-bfloat16 # the rows' gradients are added up in bfloat16
    case: layer_norm input=8192x64 dtype=bfloat16 pass=backward device=cpu
    known_failure: {versions: torch <2.15, status: wrong}
  - name: instance-norm-gradient-in-channels-last # with a batch of 1
    case: instance_norm input=1x3x2x2x2 layout=channels_last pass=backward device=cpu
    known_failure: {versions: "torch >=2.1, <2.15", status: wrong}
  - name: transposed-conv-with-a-weight-s-odd-strides
    case: >
      conv_transpose2d input=1x3x1x1 out_channels=9 kernel_size=2x1 groups=3 layout=channels_last
      weight.strides=6,1,3,0 device=cpu
    known_failure: {versions: "torch >=2.1, <2.15", status: wrong, always: false}
  - name: conv-gradient-with-a-weight-s-odd-strides
    case: >
      conv2d input=1x2x1x2 out_channels=1 kernel_size=1x2 layout=channels_last pass=backward weight.strides=0,1,0,2
      device=cpu
    known_failure: {versions: torch <2.15, status: error, always: false}
  - name: conv3d-with-a-stride-over-its-kernel
    case: conv3d input=2x1x1x2x2 out_channels=1 kernel_size=1x1x2 stride=1x1x3 layout=channels_last device=cpu
    known_failure: {versions: "torch >=2.3, <2.13", status: wrong, always: false}
  - name: foreach-addcdiv-gradient
    case: aten._foreach_addcdiv.scalar self=1x1,1x1 tensor1=1x1,1x1 tensor2=1x1,1x1 pass=backward device=cpu
    known_failure:
      - {versions: torch <2.1, status: unsupported}
      - {versions: "torch >=2.1, <2.15", status: error}
  - name: logit-in-bfloat16 # 1 - eps rounds to 1, which gives inf
    case: aten.logit self=14 eps=0.001 dtype=bfloat16 device=cpu
    known_failure: {versions: torch <2.15, status: wrong}
  - name: soft-margin-loss-overflows
    case: aten.soft_margin_loss self=4x4 target=4x4 self.mean=-100 device=cpu
    known_failure: {versions: torch <2.15, status: wrong}
  - name: sinc-gradient-near-zero
    case: aten.sinc self=64 pass=backward self.std=0.001 device=cpu
    known_failure: {versions: torch <2.15, status: wrong}
  - name: index-gradient-sums-in-bfloat16
    case: aten.index.tensor self=160x160 indices=160x160 dtype=bfloat16 pass=backward device=cpu
    known_failure: {versions: torch <2.15, status: wrong}
  - name: instance-norm-of-an-empty-batch
    case: instance_norm input=0x2x3x3x3 affine=true device=cpu
    known_failure: {versions: torch <2.15, status: error}
  - name: lstm-under-float16-autocast
    case: lstm input=1x1x1 hidden_size=1 autocast=float16 device=cpu
    known_failure:
      - {versions: torch <2.2, status: unsupported}
      - {versions: "torch >=2.3, <2.15", status: error, always: false}
  - name: grid-sample-border-in-bfloat16 # the last column's index, 257, is rounded
    case: grid_sample input=1x1x1x258 grid=1x1x1x2 padding_mode=border dtype=bfloat16 grid.range=1:100 device=cpu
    known_failure:
      - {versions: torch <2.6, status: unsupported}
      - {versions: "torch >=2.6, <2.15", status: wrong}
  - name: attention-of-an-empty-batch # its heads are not broadcast, so its shape is wrong
    case: sdpa query=0x1x3x2 key=0x3x3x2 device=cpu
    known_failure: {versions: "torch >=2.12, <2.15", status: wrong}
  - name: transposed-conv3d-with-a-long-kernel
    case: conv_transpose3d input=2x17x1x1x1 out_channels=1 kernel_size=1x140x1 layout=channels_last device=cpu
    known_failure: {versions: "torch >=2.12, <2.15", status: wrong, always: false}
  - name: conv-weight-gradient-in-bfloat16 # it reads scratch memory that it has not written
    case: conv1d input=2x19x1 out_channels=1 kernel_size=4 stride=4 padding=3 dtype=bfloat16 pass=backward device=cpu
    known_failure: {versions: torch <2.15, status: wrong, always: false}
  - name: conv-gradient-sums-in-float16 # where oneDNN has no float16 kernel for the CPU
    case: conv1d input=20000x1x1 out_channels=1 kernel_size=1 dtype=float16 pass=backward device=cpu
    known_failure:
      - {versions: torch <2.2, status: unsupported}
      - {versions: "torch >=2.3, <2.15", status: wrong, always: false}
  - name: transposed-conv-gradient-sums-in-float16
    case: conv_transpose1d input=20000x1x1 out_channels=1 kernel_size=1 dtype=float16 pass=backward device=cpu
    known_failure:
      - {versions: torch <2.2, status: unsupported}
      - {versions: "torch >=2.3, <2.15", status: wrong, always: false}
  - name: embedding-gradient-sums-in-bfloat16
    case: aten.embedding weight=4x16 indices=4096 dtype=bfloat16 pass=backward device=cpu
    known_failure: {versions: torch <2.15, status: wrong}
  - name: batch-norm-with-an-expanded-weight
    case: batch_norm input=1x2x2x1x2 layout=channels_last pass=backward weight.strides=0 device=cpu
    known_failure: {versions: "torch >=2.1, <2.15", status: wrong}
  - name: median-of-an-expanded-tensor
    case: aten.nanmedian.dim self=3 dim=0 self.strides=0 device=cpu
    known_failure: {versions: torch <2.15, status: wrong}
  # These touch memory that is not theirs, so they pass in some runs. They come last, to spoil no other case.
  - name: conv3d-with-a-kernel-over-its-input
    case: >
      conv3d input=2x5x1x7 out_channels=6 kernel_size=9x2x3 padding=same groups=2 dtype=bfloat16 layout=channels_last
      pass=backward device=cpu
    known_failure: {versions: "torch >=2.1, <2.15", status: [crash, wrong], always: false}
  - name: transposed-conv-with-a-long-stride
    case: >
      conv_transpose2d input=1x64x321x1 out_channels=1 kernel_size=1x3 stride=9x1 layout=channels_last pass=backward
      device=cpu
    known_failure: {versions: "torch >=2.3, <2.15", status: [crash, wrong], always: false}
  - name: conv-gradient-with-a-long-stride
    case: conv1d input=2x1289x1 out_channels=1 kernel_size=1 stride=1291 pass=backward device=cpu
    known_failure: {versions: "torch >=2.13, <2.15", status: crash, always: false}
