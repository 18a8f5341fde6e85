description: The operators with which torch's optimizers and gradient clipping update a model.
cases:
  - name: fused-adamw
    case: >-
      aten._fused_adamw_ self=512x1024,1024,333x7 grads=512x1024,1024,333x7 exp_avgs=512x1024,1024,333x7
      exp_avg_sqs=512x1024,1024,333x7 max_exp_avg_sqs=[] state_steps=(),(),() lr=0.1 beta1=0.9 beta2=0.999
      weight_decay=0.01 eps=1e-08 amsgrad=false maximize=false
      exp_avg_sqs.0.range=0.01:1 exp_avg_sqs.1.range=0.01:1 exp_avg_sqs.2.range=0.01:1
      state_steps.0.range=1:9 state_steps.1.range=1:9 state_steps.2.range=1:9
  - name: fused-sgd
    case: >-
      aten._fused_sgd_ self=512x1024,1024,333x7 grads=512x1024,1024,333x7 momentum_buffer_list=512x1024,1024,333x7
      weight_decay=0.01 momentum=0.9 lr=0.1 dampening=0 nesterov=false maximize=false is_first_step=false
    matrix: {nesterov: [false, true]}
  - name: weight-decay
    case: aten._foreach_mul_ self=512x1024,1024,333x7 scalar=0.9
    matrix: &dtypes {dtype: [float32, bfloat16]}
  - name: sgd-step
    case: aten._foreach_add_ self=512x1024,1024,333x7 other=512x1024,1024,333x7 alpha=-0.1
    matrix: *dtypes
  - name: adam-mean
    case: aten._foreach_lerp_ self=512x1024,1024,333x7 tensors1=512x1024,1024,333x7 weight=0.1
    matrix: *dtypes
  - name: adam-variance
    case: aten._foreach_addcmul_ self=512x1024,1024,333x7 tensor1=512x1024,1024,333x7 tensor2=512x1024,1024,333x7 value=0.1
    matrix: *dtypes
  - name: adam-deviation
    case: aten._foreach_sqrt self=512x1024,333x7 self.0.range=0:1 self.1.range=0:1
    matrix: *dtypes
  - name: adam-step
    case: >-
      aten._foreach_addcdiv_ self=512x1024,333x7 tensor1=512x1024,333x7 tensor2=512x1024,333x7 value=-0.1
      tensor2.0.range=0.1:1 tensor2.1.range=0.1:1
    matrix: *dtypes
  - name: gradient-norm
    case: aten._foreach_norm self=512x1024,1024,333x7
    matrix: *dtypes
