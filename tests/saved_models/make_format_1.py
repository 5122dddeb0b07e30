"""How ``format_1_objects.pickle.gz`` was made, with skcde 0.1.0 installed.

It stands for what users have on disk, so it is never made again.
"""

import gzip
import pickle
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE))

from objects import answers, objects_of_0_1  # noqa: E402

import skcde  # noqa: E402

if __name__ == "__main__":
    assert skcde.__version__ == "0.1.0"
    saved = {
        name: (pickle.dumps(thing, protocol=5), data, answers(thing, data))
        for name, thing, data in objects_of_0_1()
    }
    with gzip.open(HERE / "format_1_objects.pickle.gz", "xb") as file:
        pickle.dump(saved, file, protocol=5)
