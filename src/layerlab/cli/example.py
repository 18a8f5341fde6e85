"""`layerlab example`"""

import contextlib
import os
import shutil

from layerlab.cli.overview import print_views
from layerlab.cli.terminal import out
from layerlab.util.folder import EXAMPLE_FOLDER, Folder, shipped

SHIPPED_STACKS = {
    "cudnn-9.14": "cudnn-9.14.0",
    "cudnn-9.19": "cudnn-9.19.0",
}  # the reader does not have the example's stacks


def example() -> None:
    """Build a report from real results that ship with layerlab. Needs no GPU; your results are not touched."""
    from layerlab.report.publishing import publish
    from layerlab.results.store import Store
    from layerlab.util import units
    from layerlab.workflow.config import SERIES_VARIABLE

    for variable in (SERIES_VARIABLE, "LAYERLAB_CONFIG"):
        os.environ.pop(variable, None)
    folder = Folder(Folder().root / EXAMPLE_FOLDER)
    shutil.rmtree(folder.root, ignore_errors=True)
    shutil.copytree(shipped() / "example", folder.root)
    shutil.copyfile(shipped() / "asv.conf.json", folder.root / "asv.conf.json")

    days = {result.machine.model: units.moment(result.recorded)[:10] for result in Store(folder.results).results()}
    *first, last = (f"on an {model} on {day}" for model, day in days.items())
    origin = f"measured {', '.join(first)} and {last}"
    notice = f"An example that ships with layerlab, {origin}. These are not your results."
    with contextlib.chdir(folder.root):  # a script is known by its path from here
        found = publish(folder, notice, SHIPPED_STACKS)
    print_views(found, folder)
    out.print(f"These results ship with layerlab. They were {origin}.")
