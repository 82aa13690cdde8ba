import json

from app import cli


class Shell:
    """Runs commands in this process, on one database."""

    def __init__(self, url, folder, monkeypatch, capsys):
        self.url, self.folder, self._monkeypatch, self._capsys = url, folder, monkeypatch, capsys

    def run(self, *arguments, **settings):
        with self._monkeypatch.context() as patch:
            for name, value in {"database_url": self.url, **settings}.items():
                patch.setenv(f"SYSTEM2_{name.upper()}", value)
            patch.setattr("signal.signal", lambda *_: None)
            self._capsys.readouterr()
            cli.main([str(argument) for argument in arguments])
        said, self.errors = self._capsys.readouterr()
        return said

    def load(self, kind, content, *options, name="in.csv"):
        (self.folder / name).write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return self.run("import", kind, self.folder / name, *options)

    def stored(self, kind="events", **settings):
        self.run("export", kind, self.folder / "out.jsonl", **settings)
        return [json.loads(line) for line in (self.folder / "out.jsonl").read_bytes().splitlines()]
