"""Calls a function in a new process.

A measurement then excludes the memory and the spinning threads of other libraries. A
`multiprocessing` pool is not a substitute: its workers import the main module, and with it gbrs,
which a peer's own interpreter does not have.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path


def run_in_subprocess[Result](
    function: Callable[[], Result],
    interpreter: str = sys.executable,
    extra_environment: Mapping[str, str] | None = None,
) -> Result:
    """Call `function` in a new process, and return its result.

    Parameters
    ----------
    function : callable
        A picklable function that is not defined in the main module. Use `functools.partial` to
        bind its arguments.
    interpreter : str, default=sys.executable
        The path of the Python interpreter.
    extra_environment : mapping of str to str, optional
        Environment variables to set in addition to those of this process.

    Returns
    -------
    object
        The return value of `function`, which must be picklable.
    """
    with tempfile.TemporaryDirectory() as directory:
        function_path = Path(directory, "function.pickle")
        result_path = Path(directory, "result.pickle")
        function_path.write_bytes(pickle.dumps(function))
        subprocess.run(
            [interpreter, __file__, function_path, result_path],
            env={**os.environ, **(extra_environment or {})},
            check=True,
        )
        result: Result = pickle.loads(result_path.read_bytes())
    return result


def _call_pickled_function(function_path: Path, result_path: Path) -> None:
    function = pickle.loads(function_path.read_bytes())
    result_path.write_bytes(pickle.dumps(function()))


if __name__ == "__main__":
    _call_pickled_function(Path(sys.argv[1]), Path(sys.argv[2]))
