"""Makes every hunt draw only one batch, so that what it finds does not depend on the machine's speed."""

import contextlib

with contextlib.suppress(ImportError):  # a stack's interpreter has no layerlab
    from layerlab.hunt.search import Search

    learn = Search._learn
    Search._learn = lambda self, count: learn(self, count) and not self._drawn
