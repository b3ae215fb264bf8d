import sys

from usdx_logic.cli import main

sys.exit(main())
