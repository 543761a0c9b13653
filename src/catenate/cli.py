"""The `catenate` command."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

import catenate


def _whole_numbers(separator: str, example: str) -> Callable[[str], list[int]]:
    def parse(text: str) -> list[int]:
        words = text.split(separator)
        if not all(word.strip().isdecimal() for word in words):
            raise argparse.ArgumentTypeError(f"{text!r} is not a list of whole numbers such as {example}")
        return list(map(int, words))

    return parse


def _dtype(text: str) -> Any:
    try:
        return np.dtype(text)
    except (TypeError, ValueError, SyntaxError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a NumPy dtype such as float32") from None


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """Only for a terminal. It is drawn from the first report on, so that a refusal is the only line printed."""
    with ExitStack() as stack:
        bar = None

        def report(done: int, total: int) -> None:
            nonlocal bar
            if bar is None:
                from tqdm import tqdm

                bar = stack.enter_context(tqdm(total=total, unit="B", unit_scale=True))
            bar.update(done - bar.n)

        yield report if os.isatty(2) else None


def _join(given: argparse.Namespace) -> None:
    from catenate.files.join import join_files

    with _progress_bar() as progress:
        options = {"stack": given.stack, "dtype": given.dtype, "overwrite": given.force}
        join_files(given.inputs, given.output, given.axis, **options, progress=progress)


def _split(given: argparse.Namespace) -> None:
    from catenate.files.split import split_file

    with _progress_bar() as progress:
        options = {"sizes": given.sizes, "parts": given.parts, "overwrite": given.force}
        split_file(given.input, given.output, given.axis, **options, progress=progress)


def _explain(given: argparse.Namespace) -> None:
    plan = catenate.plan([catenate.Spec(shape, given.dtype) for shape in given.shapes], given.axis)
    print(plan.explain(), flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="catenate", description="Join and split .npy files of any size.")
    parser.add_argument("--version", action="version", version=f"catenate {catenate.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, run: Callable[[argparse.Namespace], None], summary: str) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        own.add_argument("--axis", type=int, default=0, metavar="N", help="negative counts from the last (default: 0)")
        own.set_defaults(run=run)
        return own

    join = command("join", _join, "join .npy files into one, in the order given")
    join.add_argument("inputs", nargs="+", metavar="INPUT", help="a .npy file")
    join.add_argument("-o", "--output", required=True, metavar="FILE", help="appears whole or not at all")
    join.add_argument("--stack", action="store_true", help="join along a new axis")
    join.add_argument("--dtype", type=_dtype, metavar="T", help="convert to this dtype, such as float16")
    join.add_argument("--force", action="store_true", help="replace FILE if it exists; it may be an input")

    split = command("split", _split, "cut a .npy file into numbered pieces")
    split.add_argument("input", metavar="INPUT", help="NAME.npy gives NAME.part-0.npy and so on")
    split.add_argument("-o", "--output", required=True, metavar="DIR", help="is created if it does not exist")
    cut = split.add_mutually_exclusive_group(required=True)
    cut.add_argument("--sizes", type=_whole_numbers(",", "3,5"), metavar="A,B,...", help="the pieces' lengths")
    cut.add_argument("--parts", type=int, metavar="N", help="this many pieces, of nearly equal length")
    split.add_argument("--force", action="store_true", help="remove all earlier pieces of NAME from DIR")

    explain = command("explain", _explain, "show how arrays of these shapes would be joined in memory")
    explain.add_argument("shapes", nargs="+", type=_whole_numbers("x", "32x64"), metavar="SHAPE", help="such as 32x64")
    explain.add_argument("--dtype", type=_dtype, default="float32", metavar="T", help="of all (default: float32)")
    return parser


@contextmanager
def _exiting_on(*signals: signal.Signals) -> Iterator[None]:
    """Unwind on signals that would end the process on the spot, so that unfinished outputs are removed."""
    fatal = [number for number in signals if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename!r}: {error.strerror}"
    return str(error).removeprefix("plan: ").removeprefix("Spec: ") or type(error).__name__


def main(arguments: Sequence[str] | None = None) -> int:
    given = _parser().parse_args(arguments)

    def say(message: object) -> None:
        print(f"catenate {given.command}:", *str(message).splitlines(), file=sys.stderr)

    try:
        with _exiting_on(signal.SIGTERM, signal.SIGHUP), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            given.run(given)
    except KeyboardInterrupt:
        say("interrupted")
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again as it exits
        return 128 + signal.SIGPIPE
    except (OSError, ValueError, TypeError, OverflowError, MemoryError) as error:
        say(_cause(error))
        return 1
    return 0
