description: A training script, and a compiled layer
cases:
  - name: train-on-clips
    case: script path=train.py
  - name: compiled-shifted-attention
    case: >
      sdpa query=1x1x704x64 key=1x1x704x64 mask=causal pass=backward query.mean=4 key.mean=-4 dtype=bfloat16
      compile=true
