series:
  cudnn-upgrade:
    when: asked
    stacks: [cudnn-9.14, cudnn-9.19]
    suites: [example]
    triage_budget: 135
  cudnn-training:
    when: asked
    stacks: [cudnn-9.14, cudnn-9.19]
    suites: [training]
    hunt: 130
    timeout: 45
    triage_budget: 0
  cpu-programs:
    when: asked
    stacks: [torch-cpu-2.1.2, torch-cpu-2.3.1]
    suites: [programs]
    triage_budget: 900
  torch-cpu:
    when: asked
    suites: [known-bugs]
    triage_budget: 0
