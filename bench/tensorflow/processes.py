"""Forked children. The parent never runs a TensorFlow op, which makes forking it safe."""

import contextlib
import ctypes
import multiprocessing
import signal

PR_SET_PDEATHSIG = 1


@contextlib.contextmanager
def process(body, *args):
    """Runs `body` in a child up to its `yield`; gives the yielded value and the child's id."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def run():
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))
        try:
            for value in body(*args):
                sender.send((value, None))
                while True:
                    signal.pause()
        except Exception as error:
            sender.send((None, f"{type(error).__name__}: {error}"))

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    sender.close()
    try:
        try:
            value, error = receiver.recv()
        except EOFError:
            value, error = None, f"the process of {body.__name__}() ended without a result"
        if error:
            raise ChildProcessError(error)
        yield value, child.pid
    finally:
        child.kill()
        child.join()
