"""The public names and signatures, so that none changes by accident.

``python tests/test_public_api.py`` prints the lines of public_api.txt anew.
"""

import inspect
from pathlib import Path

import skcde


def signature(function):
    full = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in full.parameters.values()]
    return str(full.replace(parameters=bare, return_annotation=full.empty))


def is_ours(member):
    function = getattr(member, "fget", member)
    return (getattr(function, "__module__", None) or "").startswith("skcde")


def lines(module):
    for name in sorted(module.__all__):
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(value):
            yield from lines(value)
            continue
        # Distributions come from estimators only, so their constructor is private.
        yield path + ("" if value is skcde.Distribution else signature(value))
        for key, member in inspect.getmembers(value, is_ours):
            if inspect.isclass(value) and not key.startswith("_"):
                yield f"{path}.{key}" + (signature(member) if callable(member) else "")


def test_the_public_api_is_as_recorded():
    recorded = (Path(__file__).parent / "public_api.txt").read_text().splitlines()
    assert list(lines(skcde)) == recorded


if __name__ == "__main__":
    print(*lines(skcde), sep="\n")
