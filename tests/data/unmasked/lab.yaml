series:
  mine:
    stacks: [torch-cpu-2.1.2, torch-cpu-2.3.1]
    suites: mine
