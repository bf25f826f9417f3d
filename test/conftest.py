import sys
from pathlib import Path

# For the tests' shared helpers. Ubuntu 22.04's pytest has no `pythonpath` setting.
sys.path.insert(0, str(Path(__file__).parent))
