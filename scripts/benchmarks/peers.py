"""Run RecTools' SASRec and implicit's ALS on one thread: python peers.py SPLIT.npz RESULT.npz

They need a Python 3.11 environment of their own, because RecTools holds NumPy below 2:

    python -m venv peers-env
    peers-env/bin/pip install torch==2.13.0 'rectools[torch]==0.19.0' pytorch-lightning==2.5.2
    peers-env/bin/pip install --force-reinstall --no-deps implicit==0.7.3  # over RecTools' fork

SPLIT holds `users`, `items` and `times` (by user, in the order opened), the `moment` that ends
training and the indexes of the `targets`. RESULT holds, for `sasrec` and `als`, each target's top
20 items padded with -1 (NAME, NAME_unseen) and the training time (NAME_seconds, NAME_cpu_seconds).
"""

import sys
import time
from collections.abc import Callable
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from implicit.cpu.als import AlternatingLeastSquares
from pytorch_lightning import Trainer, seed_everything
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rectools.models.nn.transformers.lightning import TransformerLightningModule
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

TOP, FACTORS, MAX_LENGTH, VALIDATION_EVENTS, SEED = 20, 64, 50, 1000, 0
Scorer = Callable[[np.ndarray], np.ndarray]  # history -> a score for each item the model knows


class UnpaddedSoftmax(TransformerLightningModule):
    """RecTools' softmax loss, without scoring the padding that fills most of a short history."""

    def training_step(self, batch: dict[str, torch.Tensor], batch_idx: int) -> torch.Tensor:
        item_vectors, is_event = self.torch_model.item_model.get_all_embeddings(), batch["y"] > 0
        states = self.torch_model.encode_sessions(batch, item_vectors)[is_event]
        return torch.nn.functional.cross_entropy(states @ item_vectors.T, batch["y"][is_event])


def validation_mask(interactions: pd.DataFrame) -> np.ndarray:
    last_events = interactions.groupby("user_id").filter(lambda window: len(window) > 2)
    last_events = last_events.sort_values("datetime").groupby("user_id").tail(1)
    held_out = last_events.sample(frac=1, random_state=SEED).head(VALIDATION_EVENTS)
    return interactions.index.isin(held_out.index)


def stopping_trainer(folder: str) -> Trainer:
    callbacks = [EarlyStopping("val_loss", patience=5), ModelCheckpoint(folder, monitor="val_loss")]
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    limits = {"accelerator": "cpu", "max_epochs": 200, "max_time": {"minutes": 5}}
    return Trainer(callbacks=callbacks, **limits, **quiet)


def train_sasrec(events: pd.DataFrame) -> tuple[np.ndarray, Scorer]:
    # RecTools trains on a user's last events only; cutting histories into windows keeps them all.
    from_end = events.groupby("user_id").cumcount(ascending=False)
    windows = events.groupby(["user_id", from_end // (MAX_LENGTH + 1)]).ngroup()
    # Times may tie, so the position in the log stands in for them.
    events = events.assign(user_id=windows, weight=1.0, datetime=pd.to_datetime(events.index))
    network = {"n_factors": FACTORS, "n_blocks": 2, "n_heads": 1, "session_max_len": MAX_LENGTH}
    training = {"lr": 0.005, "lightning_module_type": UnpaddedSoftmax}
    stopping = {"get_val_mask_func": validation_mask, "get_trainer_func": stopping_trainer}
    with TemporaryDirectory() as folder:
        stopping["get_trainer_func_kwargs"] = {"folder": folder}
        model = SASRecModel(**network, **training, **stopping)
        model.fit(Dataset.construct(events))
        best_path = model.fit_trainer.checkpoint_callback.best_model_path
        best = torch.load(best_path, weights_only=False)
    model.lightning_model.load_state_dict(best["state_dict"])
    print(f"sasrec: {model.fit_trainer.current_epoch} epochs, the best was {best['epoch'] + 1}")
    backbone = model.torch_model.eval().requires_grad_(False)
    item_vectors = backbone.item_model.get_all_embeddings()

    def score(history: np.ndarray) -> np.ndarray:
        tokens = torch.from_numpy(history[-MAX_LENGTH:] + 1)  # token 0 is the padding
        padded = torch.nn.functional.pad(tokens, (MAX_LENGTH - len(tokens), 0))
        state = backbone.encode_sessions({"x": padded[None]}, item_vectors)[0, -1]
        return (item_vectors[1:] @ state).numpy()

    return model.data_preparator.get_known_item_ids().astype(int), score


def train_als(events: pd.DataFrame) -> tuple[np.ndarray, Scorer]:
    known_items, columns = np.unique(events.item_id, return_inverse=True)
    # Chosen on the last 15% of the training events: a light penalty remembers what users reopen.
    penalty = 0.1 if events.duplicated().any() else 300
    model = AlternatingLeastSquares(FACTORS, penalty, num_threads=1, random_state=SEED)

    def confidence(rows: np.ndarray, columns: np.ndarray) -> csr_matrix:
        shape = (rows.max() + 1, len(known_items))
        counts = csr_matrix((np.ones(len(rows)), (rows, columns)), shape)
        counts.data = 1 + 10 * np.log1p(counts.data)  # damped, so repeats don't swamp the rest
        return counts

    def score(history: np.ndarray) -> np.ndarray:
        user_vector = model.recalculate_user(0, confidence(np.zeros_like(history), history))
        return model.item_factors @ user_vector

    model.fit(confidence(pd.factorize(events.user_id)[0], columns), show_progress=False)
    return known_items, score


def main(split_path: str, result_path: str) -> None:
    split, result = dict(np.load(split_path)), {}
    users, items, targets = split["users"], split["items"], split["targets"]
    events = pd.DataFrame({"user_id": users, "item_id": items})[split["times"] < split["moment"]]
    for name, train in (("sasrec", train_sasrec), ("als", train_als)):
        seed_everything(SEED)
        started, cpu_started = time.perf_counter(), time.process_time()
        known_items, score = train(events)
        result[f"{name}_seconds"] = time.perf_counter() - started
        result[f"{name}_cpu_seconds"] = time.process_time() - cpu_started
        result[name], result[f"{name}_unseen"] = np.full((2, len(targets), TOP), -1)
        model_items = pd.Index(known_items).get_indexer(items)
        for row, target in enumerate(targets):
            history = model_items[np.searchsorted(users, users[target]) : target]
            if len(history := history[history >= 0]):
                ranked = np.argsort(-score(history))
                unseen = ranked[~np.isin(ranked, history)]
                for key, top in ((name, ranked[:TOP]), (f"{name}_unseen", unseen[:TOP])):
                    result[key][row, : len(top)] = known_items[top]
    np.savez_compressed(result_path, **result)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        main(*sys.argv[1:])
