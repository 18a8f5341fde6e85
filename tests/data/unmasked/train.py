import os
import sys

import torch

record = os.environ.get("RECORD")
print("batch", record, sys.argv[1:], torch.ones(3).exp())
if torch.__version__ >= "2.3":
    torch.save(record, "weights.pt")
    sys.exit(f"cannot read {record}")
