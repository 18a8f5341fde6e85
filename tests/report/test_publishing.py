"""A mistake in publishing costs neither the published pages nor any other folder."""

from invented import Filler
from support import linear, snapshot


def test_a_failed_publishing_leaves_everything_as_it_was(lab):
    Filler(lab).series("ab", {linear(5): ["pass", "error: bad"]})
    assert "1 regressed" in lab("report", "--stored").stdout  # with neither a Snakefile nor an asv.conf.json
    lab.with_workflow((lab.root / "lab.yaml").read_text())
    kept = [lab.root / name for name in ("build/asv", "build/site", "results")]
    before = list(map(snapshot, kept))

    for arguments, words in (
        (["nope"], "no stack or run is called 'nope'"),
        (["b..a"], "holds no stack"),
        (["-o", "results"], "results is not a site that asv wrote"),
    ):
        assert words in lab("publish", *arguments, module="asv", code=1).stdout
    lab.write("site/case.html", "{{ nothing.here }}")
    lab("report", "--stored", code=2)
    assert list(map(snapshot, kept)) == before
    assert not [*lab.root.glob(".asv-*"), *lab.root.glob("build/*/.staging-*")]
