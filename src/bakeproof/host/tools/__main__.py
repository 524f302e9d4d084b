"""`python -m bakeproof.host.tools NAME` prints the path of a pinned program."""

import sys

from bakeproof.core.errors import exit_status_of
from bakeproof.host.tools.programs import ensure

sys.exit(exit_status_of(lambda: print(ensure(sys.argv[1]))))
