description: CPU builds of torch from conda-forge
conda: [python 3.11.*, "pytorch =={version} cpu_mkl*", numpy]
stacks:
  # Releases before 2.3 were compiled against numpy 1. Those before 2.5 do not ask for setuptools, which Inductor needs.
  - {version: 2.0.0, conda: &old [python 3.11.*, "pytorch =={version} cpu_mkl*", numpy <2, setuptools <70]}
  - {version: 2.1.0, conda: *old}
  - {version: 2.1.2, conda: *old}
  - {version: 2.3.0, conda: &with_setuptools [python 3.11.*, "pytorch =={version} cpu_mkl*", numpy, setuptools <70]}
  - {version: 2.3.1, conda: *with_setuptools}
  - {version: 2.4.0, conda: *with_setuptools}
  - {version: 2.4.1, conda: *with_setuptools}
  - 2.5.1
  - 2.6.0
  - 2.7.0
  - 2.7.1
  - 2.8.0
  - 2.9.1
  - 2.10.0
  - 2.12.1
  - 2.13.0
  - {version: 2.14.1, conda: [python 3.13.*, "pytorch =={version} cpu_mkl*", numpy]}
