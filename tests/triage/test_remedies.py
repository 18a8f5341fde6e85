"""The remedies that are more than a setting."""

import gzip
import json
import random
import re

from random_cases import GENERATORS, suspected_bug, valid_cases
from support import NEWEST, ROOT

from layerlab.cases.layers import reshaping
from layerlab.cases.text import parse_case
from layerlab.lab.bench import Bench
from layerlab.runner.supervisor import Experiment
from layerlab.stacks.catalog import Catalog
from layerlab.triage.budget import Budget
from layerlab.triage.trials import Trials
from layerlab.triage.workarounds import errata


def test_every_split_and_pad_computes_the_original_layer(lab):
    rng = random.Random(0)
    cases = [case for op in GENERATORS for case in valid_cases(rng, op, 3, **{"pass": ["backward"]})]
    cases += map(
        parse_case, ["lstm input=6x2x3 hidden_size=4 hx=true", "gru input=2x6x3 hidden_size=4 batch_first=true"]
    )
    cases += [parse_case(f"sdpa query=2x2x5x4 key=2x2x6x4 {more}") for more in ("", "is_causal=true", "mask=causal")]
    remedies = [one for case in cases if not suspected_bug(case, "cpu") for one in reshaping.remedies(case, case)]
    assert len(remedies) > 100 and {one.kind for one in remedies} == {"split", "pad"}
    with Bench(lab.folder) as bench:
        trials = Trials(bench, Budget(1000))
        target = trials.target(*Catalog(lab.folder).resolve(NEWEST))
        results = [trials.run(one.case, target, Experiment(rewrite=one.rewrite)) for one in remedies]
        reversed_rows = trials.run(
            parse_case("relu input=4x8"), target, Experiment(rewrite=(0, "output = layer(input).flip(0)"))
        )
    failed = [
        (one.case.text, one.line, r.message) for one, r in zip(remedies, results, strict=True) if r.status != "pass"
    ]
    assert failed == []
    assert reversed_rows.status == "wrong"


def test_an_errata_file_blocks_the_engines_that_ran_not_those_that_were_considered():
    log = gzip.decompress((ROOT / "tests/data/cudnn-9.19.log.gz").read_bytes()).decode()
    assert len(set(re.findall(r"engine_id: type=int; val=(\d+)", log))) > 3
    ran = errata.engines(log)
    assert ran == [("ConvFwd", 28), ("ConvBwdData", 2), ("ConvBwdFilter", 0)]
    (rule,) = json.loads(errata.blocking(ran[:1], parse_case("relu input=1")).errata)["rules"]
    assert (rule["operation"], rule["engine"]) == ("ConvFwd", 28)
