series:
  cpu: {stacks: [torch-cpu-2.0.0, torch-cpu-2.3.1], suites: cpu}
  engine: {stacks: [tensorrt-rtx-1.7, gone], suites: engine}
  gpu: {stacks: [cudnn-9.14, cudnn-9.19], suites: gpu}
