# script path=script/normalize.py
# Exits with 0 unless the bug is there. See issue.md.
import os
import runpy
import sys

if os.path.isdir(os.path.join(sys.prefix, 'conda-meta')):  # Inductor looks for OpenMP there
    os.environ.setdefault('CONDA_PREFIX', sys.prefix)
sys.argv = ['script/normalize.py'] + []
sys.path.insert(0, 'script')
runpy.run_path(sys.argv[0], run_name='__main__')
