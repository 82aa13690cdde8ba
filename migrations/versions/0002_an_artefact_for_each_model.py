"""Each model gets an artefact of its own, and the settings that shape them are stored."""

import io
import json
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op
from numpy.typing import NDArray

revision = "0002"
down_revision = "0001"

Arrays = dict[str, NDArray[Any]]

PART_BYTES = 8 * 2**20
NEVER = np.iinfo(np.int64).max
USUAL = {"estimator": "pooled", "visit_gap_minutes": 30, "event_weights": {}, "sessions": "content"}


def key(name: str, kind: Any = sa.BigInteger) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def upgrade() -> None:
    for table in ("events", "arrivals"):
        op.add_column(table, sa.Column("user_version", sa.BigInteger))
        is_set = sa.text("user_version IS NOT NULL")
        op.create_index(
            f"ix_{table}_user_version",
            table,
            ["user_key", "user_version"],
            sqlite_where=is_set,
            postgresql_where=is_set,
        )
    for name in ("failures", "failed_at"):
        op.add_column("jobs", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "replaced_vectors",
        key("space"),
        key("item_key"),
        sa.Column("vector", sa.LargeBinary, nullable=False),
    )
    settings = op.create_table(
        "settings", key("kind", sa.Text), sa.Column("named", sa.Text, nullable=False)
    )
    artefacts = op.create_table(
        "artefacts",
        key("generation"),
        key("name", sa.Text),
        key("part", sa.Integer),
        sa.Column("format", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )

    served = {
        row.job: row
        for row in run("SELECT g.* FROM generations g JOIN jobs ON jobs.generation = g.id")
    }
    named = named_settings(served)
    op.bulk_insert(settings, [{"kind": "recipe", "named": named}, {"kind": "lists", "named": "{}"}])
    run("UPDATE generations SET recipe = :named", named=named)
    for job, generation in served.items():
        old = old_arrays(generation.id)
        converted = convert_generation(old, generation) if job == "returns" else convert_next(old)
        for name, arrays in converted.items():
            save(artefacts, generation.id, name, arrays)
    op.drop_table("generation_parts")


def run(sql: str, **parameters: Any) -> Any:
    return op.get_bind().execute(sa.text(sql), parameters)


def named_settings(served: dict[str, Any]) -> str:
    """Those that the served models were fitted under, where they are not the defaults."""
    values = dict(USUAL)
    if "returns" in served:
        values["estimator"], rules = json.loads(served["returns"].recipe)
        values["visit_gap_minutes"] = rules["gap"] / 60e6
        weights = rules["event_weights"].items()
        values["event_weights"] = dict(pair for pair in weights if pair != ("impression", 0))
    if "next" in served:
        values["sessions"] = served["next"].recipe
    return json.dumps({name: value for name, value in values.items() if value != USUAL[name]})


def old_arrays(generation: int) -> Arrays:
    query = "SELECT data FROM generation_parts WHERE generation = :id ORDER BY part"
    with np.load(io.BytesIO(b"".join(run(query, id=generation).scalars()))) as arrays:
        return {name.removeprefix("."): array for name, array in arrays.items()}


def save(artefacts: sa.Table, generation: int, name: str, arrays: dict[str, Any]) -> None:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **{f".{path}": array for path, array in arrays.items()})
    file.seek(0)
    row = {"generation": generation, "name": name, "format": 1}
    for part, data in enumerate(iter(lambda: file.read(PART_BYTES), b"")):
        op.get_bind().execute(artefacts.insert(), row | {"part": part, "data": data})


def convert_generation(old: Arrays, generation: Any) -> dict[str, dict[str, Any]]:
    opened = np.flatnonzero(old["first_event_at"] != NEVER)
    return {
        "item_vectors": convert_vectors(old, generation),
        "returns": convert_returns(old),
        "quick": convert_quick(old),
        "first_openings": {"items": opened, "times": old["first_event_at"][opened]},
        "figures": {
            "until": old["forecast_from"],
            "forecast": old["forecast"][: 7 * bool(old["typical"]["visits"][0])],
            "traffic": old["traffic"],
            "arms": old["arms"],
        },
    }


def convert_vectors(old: Arrays, generation: Any) -> dict[str, Any]:
    """Supplied vectors are left to the items table, unless their space has been replaced there."""
    vectors = old["item_vectors"]
    is_kept = np.count_nonzero(vectors, axis=1) > 0
    if generation.space == run("SELECT space FROM catalogue").scalar():
        query = "SELECT key FROM items WHERE key < :n AND length(vector) = :size"
        is_kept[run(query, n=len(vectors), size=4 * vectors.shape[1]).scalars().all()] = False
    return {
        "learned.keys": np.flatnonzero(is_kept),
        "learned.coordinates": vectors[is_kept],
        "learned.basis": np.zeros((0, 0), np.float32),
        "topic_centres": old["topic_centres"],
    }


def convert_returns(old: Arrays) -> dict[str, Any]:
    arrays = {name: array for name, array in old.items() if name.startswith("estimator.")}
    for before, after in (("mean_doubt", "mean_covariance"), ("chance", "p_value")):
        arrays[f"estimator.population.{after}"] = arrays.pop(f"estimator.population.{before}")
    typical = old["typical"]
    return arrays | {f"typical.{name}": typical[name][0] for name in typical.dtype.names or ()}


def convert_quick(old: Arrays) -> dict[str, Any]:
    """Every item keeps its row, and a blank one follows them."""
    appeal, shares = old["quick.appeal"], old["quick.statistics.shares"]
    newcomer_appeal = old["quick.newcomer_appeal"]
    arrays = {
        "item_keys": np.arange(len(appeal)),
        "n_items": len(appeal),
        "appeal": np.append(appeal, newcomer_appeal).astype(np.float32),
        "fresh_keys": np.zeros(0, np.int64),
        "newcomer_appeal": newcomer_appeal,
        "taste_weights": np.append(old["quick.interest_weights"], old["quick.trait_weights"]),
        "rule_weights": old["quick.rule_weights"],
        "statistics.shares": np.append(shares, shares.min(initial=1)),
    }
    for name in ("traits", "contents"):
        arrays[f"statistics.{name}"] = np.pad(old[f"quick.statistics.{name}"], [(0, 1), (0, 0)])
    for name in ("statistics.follows", "statistics.together"):
        is_link = old[f"quick.{name}.chances"] > 0
        arrays[f"{name}.offsets"] = np.cumsum([0, *is_link.sum(axis=1).tolist(), 0])
        arrays[f"{name}.items"] = old[f"quick.{name}.items"][is_link]
        arrays[f"{name}.probabilities"] = old[f"quick.{name}.chances"][is_link]
    return arrays


def convert_next(old: Arrays) -> dict[str, dict[str, Any]]:
    """Weights are for another network, so a worker trains anew. A verdict without any is kept."""
    if old["verdict.beats_quick"]:
        return {}
    arrays: dict[str, Any] = {name: old[name] for name in old if name.startswith("verdict.")}
    arrays |= {name: old[name] for name in ("vocabulary", "weights", "uses_groups")}
    arrays |= {
        "verdict.share": old["share"],
        "sessions.kind": old["session_kind"],
        "sessions.gap": old["gap"],
        "sessions.item_keys": np.arange(len(old["labels"])),
        "sessions.labels": old["labels"],
    }
    return {"transformer": arrays}
