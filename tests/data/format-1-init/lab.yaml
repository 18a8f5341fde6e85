# Which suites run on which series. Without `stacks`, a series is all of envs/NAME.yaml.
series:
  torch-cpu:
    when: no_gpu
    stacks: [torch-cpu-2.1.2, torch-cpu-2.3.1, torch-cpu-2.13.0]
    suites: [tour]
    triage_budget: 45 # seconds; the next run goes on with the findings that are left
  cudnn:
    when: gpu
    stacks: [cudnn-9.14.0, cudnn-9.19.0]
    suites: [tour]
  # These run only when asked, as with LAYERLAB_SERIES=tensorrt-rtx.
  tensorrt-rtx:
    when: asked
    suites: [reports]
  tensorrt:
    when: asked
    suites: [reports, tensorrt]
