description: torch for the CPU, with the libraries that define the models of the shipped suites
conda: [python 3.11.*, "pytorch ==2.13.0 cpu_mkl*", "torchvision * cpu*", transformers, numpy]
