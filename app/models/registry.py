"""Every model. Each comes after those that it needs."""

from app.models.forecast.model import Forecaster
from app.models.interface import Model
from app.models.item_vectors.model import ItemVectors
from app.models.neighbours.model import Neighbours
from app.models.quick.model import QuickModel
from app.models.ranker.model import Ranker
from app.models.returns.model import ReturnsModel
from app.models.trade_off.model import TradeOff
from app.models.transformer.model import Transformer
from app.models.trending.model import Trending

# These are fitted on one log and served together. The ranker takes longest, so it starts early.
GENERATION: tuple[type[Model], ...] = (
    QuickModel,
    ItemVectors,
    ReturnsModel,
    Ranker,
    Forecaster,
    Neighbours,
    Trending,
    TradeOff,
)
# The transformer takes long to train, and so has a job to itself.
ALL_MODELS: tuple[type[Model], ...] = (*GENERATION, Transformer)
