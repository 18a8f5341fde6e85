description: Healthy results that a fixed tolerance would call wrong
cases:
  - name: gradient-cancels
    case: >
      sdpa query=1x1x768x64 key=1x1x768x64 mask=causal dtype=bfloat16 pass=backward
      query.mean=1 query.std=0.1 key.mean=-15 key.std=0.1
  - name: attention-before-a-mean # every query's output rounds the same way, so their errors add up
    case: >
      sdpa query=1x2x512x64 key=1x2x512x64 dtype=float16 pass=backward query.mean=0.3 query.std=0.02 key.std=0.1
      value.mean=1 value.std=0.1 grad_output.strides=128,64,0,1
  - name: gradient-is-zero
    case: sdpa query=16x16x1x128 key=16x16x2048x128 is_causal=true dtype=bfloat16 pass=backward device=cuda
  - name: tf32-rounds
    case: conv3d input=4x64x16x56x56 out_channels=64 kernel_size=3 padding=1 pass=backward tf32=true device=cuda
