"""A command on a terminal of its own, as a person would run it."""

import contextlib
import os
import pty
import select
import subprocess
import termios

from support.pools import until


class Terminal:
    def __init__(self, argv, **options):
        self._master, slave = pty.openpty()
        self.resize(31, 97)
        self.modes_before = self.modes()
        # This makes it the controlling terminal, so that Ctrl-C and a new size send their signals.
        command = [*map(str, ("setsid", "--ctty", *argv))]
        self.process = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, **options)
        os.close(slave)
        self.shown = ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    def modes(self):
        return termios.tcgetattr(self._master)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._master, (rows, columns))

    def type(self, text):
        os.write(self._master, text.encode())

    def expect(self, text):
        """Wait until the text is shown, and forget all that was shown up to its end."""
        until(lambda: text in self._read(), lambda: f"for {text!r} in {self.shown!r}")
        self.shown = self.shown.partition(text)[2]

    def status(self):
        until(lambda: self._read() is not None and self.process.poll() is not None, lambda: self.shown)
        self._read()
        return self.process.returncode

    def _read(self):
        with contextlib.suppress(OSError):
            while select.select([self._master], [], [], 0)[0] and (data := os.read(self._master, 1 << 16)):
                self.shown += data.decode(errors="replace")
        return self.shown
