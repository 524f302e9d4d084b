import sys

from bakeproof.cli.main import main

sys.exit(main())
