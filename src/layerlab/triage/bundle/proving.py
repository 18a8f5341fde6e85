"""Runs repro.py in a new interpreter, as a user would, and picks the shortest script that shows the bug."""

import contextlib
import math
import os
import re
import signal
import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from layerlab.cases.interface import ProgramCase
from layerlab.cases.repro.excerpt import Excerpt
from layerlab.cases.repro.script import MEASURED, SIGN, Repro
from layerlab.runner import leases, protection
from layerlab.runner.target import Target
from layerlab.stacks import added, launch
from layerlab.triage.bugs import Bug, Failure, MetricRegression
from layerlab.triage.bundle import repro
from layerlab.triage.bundle.repro import Subject
from layerlab.triage.outcome import Proof
from layerlab.util.child_processes import die_with_parent
from layerlab.verdicts.signature import gist
from layerlab.worker.protocol import protected_command
from layerlab.worker.uploads import without_uploads

START_SECONDS = 60  # for Python and torch, on top of the case's own time
MAX_RUNS = 8  # how often repro.py is tried for a flaky failure


def prove(bug: Bug, subject: Subject, bundle: Path, write: Callable[[Repro], None]) -> list[Proof]:
    """Tries the scripts, shortest first, and returns how the last one tried ran on each stack.

    The bundle keeps the first that fails on the bad stack and passes on the good one, or else the one that includes
    the worker.
    """
    proofs: list[Proof] = []
    for make in (repro.shortest, repro.short, repro.whole):
        if not (script := make(subject)):
            continue
        if isinstance(bug, MetricRegression) and bug.good in _runnable(bug):  # its own readings set its limit
            write(script)
            readings = [_reading(_run(bug, target, script, bundle)[1]) for target in (bug.bad, bug.good)]
            limit = (
                math.sqrt(readings[0] * max(readings[1], readings[0] / 100)) if min(readings) >= 0 else subject.limit
            )
            script = make(replace(subject, limit=limit)) or script
        write(script)
        proofs = _proofs(bug, subject, script, bundle)
        if all(proof.as_expected for proof in proofs):
            break
    return proofs


def prove_with_sign(
    bug: Bug, script: Repro, bundle: Path, shows: Callable[[int, str], bool] = lambda code, output: SIGN in output
) -> list[Proof]:
    """Runs a script that must report a bug on the bad stack, and pass on the good one."""

    def on(target: Target) -> Proof:
        variables = {"TORCHINDUCTOR_FX_GRAPH_CACHE": "0"}  # as on another machine
        if Path(target.probe.prefix, "conda-meta").is_dir():  # as if it were activated; Inductor finds OpenMP by that
            variables["CONDA_PREFIX"] = target.probe.prefix
        code, output = _run(bug, target, script, bundle, **variables)
        as_expected = code != 0 and shows(code, output) if target is bug.bad else code == 0
        return Proof(
            stack=target.stack.name, exit_status=code, output=_summary_line(code, output), as_expected=as_expected
        )

    return list(map(on, _runnable(bug)))


def _proofs(bug: Bug, subject: Subject, script: Repro, bundle: Path) -> list[Proof]:
    others = bug.others if isinstance(bug, Failure) else ()
    ways = [subject, *(replace(subject, seen=seen) for seen in (bug.seen, *others))]

    def on(target: Target) -> Proof:
        is_bad = target is bug.bad
        for _ in range(min(MAX_RUNS, bug.attempts) if is_bad and isinstance(bug, Failure) else 1):
            code, output = _run(bug, target, script, bundle)
            if as_expected := any(_shows(way, code, output) for way in ways) if is_bad else code == 0:
                break
        return Proof(
            stack=target.stack.name, exit_status=code, output=_summary_line(code, output), as_expected=as_expected
        )

    return list(map(on, _runnable(bug)))


def _runnable(bug: Bug) -> list[Target]:
    return [target for target in (bug.bad, bug.good) if target and not target.is_baseline]


def _run(bug: Bug, target: Target, script: Repro, bundle: Path, **variables: str) -> tuple[int, str]:
    """Returns the script's exit status and output. It is piped to stdin, since a container may not see the bundle."""
    bench, budget, stack = bug.trials.bench, bug.trials.budget, target.stack
    budget.check()
    excerpt = Excerpt()
    preload = f"{excerpt.take('libraries', 'preload_cudnn')}()"
    starter = excerpt.text(
        f"{preload}\nexec(compile(sys.stdin.read(), 'repro.py', 'exec'), {{'__name__': '__main__'}})"
    )
    *launcher, python = launch.command(stack, bench.folder)
    limit = 3 * bench.options.timeout + START_SECONDS
    env = launch.environment(stack) | variables
    program = bug.case if isinstance(bug.case, ProgramCase) else None
    if packages := added.add(program.packages if program else (), stack, target.probe, bench.folder).folder:
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(packages), env.get("PYTHONPATH")]))
    cores, gpus = max(2, bug.case.setting("threads")), program.gpus if program else 1
    with leases.lease(cores, target.cards, gpu_count=gpus) as held, contextlib.ExitStack() as cleanup:
        tracer = []
        if program and not bench.options.in_place:
            places = cleanup.enter_context(protection.places(bench.folder, False, packages, hides_results=False))
            tracer, env = protected_command(python, places), without_uploads(env)
        try:
            done = subprocess.run(
                [*launcher, *tracer, python, "-B", "-c", starter, *script.arguments],
                input=script.text,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=bundle,
                env=env | ({"CUDA_VISIBLE_DEVICES": held.visible_devices} if held.visible_devices else {}),
                encoding="utf-8",
                errors="replace",
                timeout=min(limit, budget.left + START_SECONDS),
                preexec_fn=die_with_parent,
            )
        except subprocess.TimeoutExpired:
            budget.check()
            return -signal.SIGKILL, f"still running after {limit:g} s"
    return done.returncode, done.stdout


def _shows(subject: Subject, code: int, output: str) -> bool:
    """Whether the script failed because of the bug, and not for some unrelated reason."""
    seen = subject.seen
    if code == 0:
        return False
    if seen.program and (ending := seen.program.exit_status) is not None:
        return code < 0 or code > 128 if ending < 0 else code == ending and (seen.program.exception or "") in output
    if subject.metric or seen.status == "wrong":
        return SIGN in output
    if seen.status == "timeout":
        return "Timeout (" in output
    if not re.match(r"\w+: ", seen.message):  # the process died; a launcher reports a signal as 128 + its number
        return code < 0 or code > 128 or seen.message.endswith(f"status {code}")
    return any(gist(seen.message.partition(": ")[2]) in gist(line) for line in output.splitlines())


def _summary_line(code: int, output: str) -> str:
    if code < 0:
        return f"{signal.strsignal(-code)} (signal {-code})"
    lines = output.strip().splitlines() or [""]
    telling = [line for line in lines if re.match(rf"{SIGN}|{MEASURED}|[\w.]*(Error|Exception): ", line)]
    return (telling or lines)[-1][:300]


def _reading(output: str) -> float:
    found = re.search(rf"^{MEASURED} (\S+)", output, re.MULTILINE)
    return float(found[1]) if found else -1.0
