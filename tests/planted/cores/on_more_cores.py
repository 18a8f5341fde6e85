"""`python -m on_more_cores` is layerlab on a machine with CORES cores and 64 GiB. They are really all the same one."""

import os

from layerlab.cli import main
from layerlab.runner import leases, machine

leases.physical_cores = lambda: dict.fromkeys(map(str, range(int(os.environ["CORES"]))), max(os.sched_getaffinity(0)))
machine.host_memory = lambda: 2**36
main()
