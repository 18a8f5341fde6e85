import layerlab


# This folder's own copy, or else the one that came with layerlab.
include: layerlab.workflow_file()


rule all:
    default_target: True
    input:
        rules.site.output,
        rules.asv.output,
