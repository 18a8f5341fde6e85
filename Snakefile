from layerlab.folder import Folder


# This folder's own copy, or else the one that came with layerlab.
include: Folder().find("workflows/lab.smk")


rule all:
    default_target: True
    input:
        rules.site.output,
        rules.asv.output,
