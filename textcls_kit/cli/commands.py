"""The command line that both scripts share: its verbs, their flags, and how a failure reaches the user."""

import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from textcls_kit.cli import auditing, splitting, verbs
from textcls_kit.cli.flags import Parser
from textcls_kit.cli.memory import tuned_memory
from textcls_kit.console import note
from textcls_kit.errors import UserError, out_of_memory
from textcls_kit.training.options import RunOptions

VERBS: dict[str, Callable[..., object]] = {
    "predict": verbs.predict,
    "evaluate": verbs.evaluate,
    "explain": verbs.explain,
    "compare": verbs.compare,
    "drift": verbs.drift,
    "export": verbs.export,
    "serve": verbs.serve,
    "audit": auditing.audit,
    "split": splitting.split,
}
OUT_OF_MEMORY = (
    "out of memory. Lower --batch-size (and raise --accumulate to keep the same training), lower --max-len, "
    "or leave a full GPU with --device cpu."
)


def main(config: type[RunOptions], train: Callable[[Any], object]) -> None:
    """Run the verb on the command line. Without one, train the calling script's approach."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        with tuned_memory():
            _dispatch(sys.argv[1:], config, train)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        note("\ninterrupted")
        sys.exit(130)
    except (UserError, OSError) as error:
        _fail(str(error))
    except (MemoryError, RuntimeError) as error:
        if not out_of_memory(error):
            raise
        _fail(OUT_OF_MEMORY)


def _dispatch(arguments: Sequence[str], config: type[RunOptions], train: Callable[[Any], object]) -> None:
    program = os.path.basename(sys.argv[0])
    verb = arguments[0] if arguments and arguments[0] in {"train", *VERBS} else None
    if verb in VERBS:
        action = VERBS[verb]
        parser = Parser(action.__annotations__["options"], f"{program} {verb}", action.__doc__)
    else:
        action = train
        parser = Parser(config, program, config.__doc__, f"Other verbs, each with its own --help: {', '.join(VERBS)}.")
    options = parser.read(arguments[bool(verb) :])
    action(options, config) if verb == "audit" else action(options)


def _fail(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)
