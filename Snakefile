include: "workflows/lab.smk"


rule all:
    default_target: True
    input:
        rules.site.output,
        rules.asv.output,
