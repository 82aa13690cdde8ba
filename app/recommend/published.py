"""All that lists are made from, besides the user."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from app.arrays import Floats
from app.data.catalogue import Catalogue
from app.data.opinions import RatingScale
from app.data.served import USUAL_FATIGUE
from app.models.interface import Models
from app.models.neighbours.model import Neighbours
from app.models.quick.model import QuickModel
from app.models.ranker.model import Ranker
from app.models.returns.model import ReturnsModel
from app.models.trending.model import Trending


@dataclass(frozen=True)
class Published:
    catalogue: Catalogue  # with the models attached
    models: Models
    popularity: Floats | None = None  # by item key; it is read only if may_need_counts()
    fatigue: float = USUAL_FATIGUE

    @cached_property
    def kept(self) -> dict[str, Any]:
        """For what is slow to work out from these, and the same for every user."""
        return {}

    @property
    def neighbours(self) -> Neighbours:
        return self.models.get(Neighbours) or Neighbours()

    @property
    def rating_scale(self) -> RatingScale:
        ranker = self.models.get(Ranker)
        return ranker.scale if ranker else RatingScale()


def may_need_counts(models: Models) -> bool:
    """Whether some user would get no scores from the models under some objective."""
    returns = models.get(ReturnsModel)
    return not (
        models.get(QuickModel)
        and models.get(Trending)
        and returns
        and returns.typical.vectors.any()
    )
