"""`layerlab example`"""

import os
import shutil

from layerlab.cli.overview import print_views
from layerlab.cli.terminal import out
from layerlab.util.folder import Folder, shipped


def example() -> None:
    """Build a report from real GPU results that ship with layerlab. Needs no GPU; your results are not touched."""
    from layerlab.report.publishing import publish
    from layerlab.results.store import Store
    from layerlab.util import units
    from layerlab.workflow.config import SERIES_VARIABLE

    for variable in (SERIES_VARIABLE, "LAYERLAB_CONFIG"):
        os.environ.pop(variable, None)
    folder = Folder(Folder().build / "example")
    shutil.rmtree(folder.root, ignore_errors=True)
    shutil.copytree(shipped() / "example", folder.root)
    shutil.copyfile(shipped() / "asv.conf.json", folder.root / "asv.conf.json")

    last = Store(folder.results).results()[-1]
    origin = f"measured on an {last.machine.gpu} on {units.moment(last.recorded)[:10]}"
    found = publish(folder, f"An example that ships with layerlab, {origin}. These are not your results.")
    print_views(found, folder)
    out.print(f"These results ship with layerlab. They were {origin}.")
