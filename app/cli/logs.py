"""Logs: one JSON object a line on standard error, with no secrets in it."""

import json
import logging

from app import times

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class _JsonLines(logging.Formatter):
    def __init__(self, secrets: list[str]) -> None:
        super().__init__()
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        texts = {"message": record.getMessage()}
        if record.exc_info:
            texts["exception"] = self.formatException(record.exc_info)
        for secret in self._secrets:
            texts = {name: text.replace(secret, "***") for name, text in texts.items()}
        line = {
            "time": times.to_text(round(record.created * times.SECOND)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
        }
        extra = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        return json.dumps(line | texts | extra, default=str)


def set_up_logging(level: str, secrets: list[str]) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines(secrets))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("app").setLevel(level.upper())
