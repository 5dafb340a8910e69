"""Making Ctrl-C stop a command at once."""

import os
import shutil
import signal
import socket
import sys
import threading


def _ignore(*_: object) -> None:
    pass


def exit_on_interrupt() -> None:
    """Ends the process from a thread of its own.

    Python's `KeyboardInterrupt` waits until XLA has finished compiling or running, and is lost if it arrives during one
    of JAX's garbage collection callbacks.
    """
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())
    signal.signal(signal.SIGINT, _ignore)

    def watch() -> None:
        # Training puts a handler of its own in place, to save first.
        while reader.recv(1)[0] != signal.SIGINT or signal.getsignal(signal.SIGINT) is not _ignore:
            pass
        try:
            for path in list(getattr(sys.modules.get("jaxcorr.io.files"), "UNFINISHED", ())):
                if path.is_dir():
                    shutil.rmtree(path, ignore_errors=True)
                else:
                    path.unlink(missing_ok=True)
            if os.isatty(2):
                os.write(2, b"\x1b[?25h\n")  # A progress bar hides the cursor.
        finally:
            os._exit(128 + signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()
