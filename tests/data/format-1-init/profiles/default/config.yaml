# A killed run must resume. layerlab has its own locks, and its store knows what is finished.
nolock: true
rerun-incomplete: true
rerun-triggers: mtime
quiet: [rules, host]
