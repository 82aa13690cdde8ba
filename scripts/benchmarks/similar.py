"""/similar on MovieTweetings: whether well-known films have their sequels for neighbours."""

from argparse import Namespace

import numpy as np

from app.analysis.evaluation.fitting import Fitted
from app.data.users import UserState
from app.models.item_vectors.learn import user_matrix
from app.recommend.defaults import ListDefaults
from app.recommend.pipeline import make_lists
from app.recommend.request import ListRequest
from benchmarks.logs import item_rows, load_log
from benchmarks.table import header, row

SEQUELS = {
    "Alien (1979)": "Aliens (1986)",
    "Back to the Future (1985)": "Back to the Future Part II (1989)",
    "Batman Begins (2005)": "The Dark Knight (2008)",
    "Before Sunrise (1995)": "Before Sunset (2004)",
    "Casino Royale (2006)": "Quantum of Solace (2008)",
    "Despicable Me (2010)": "Despicable Me 2 (2013)",
    "Die Hard (1988)": "Die Hard 2 (1990)",
    "Iron Man (2008)": "Iron Man 2 (2010)",
    "Kill Bill: Vol. 1 (2003)": "Kill Bill: Vol. 2 (2004)",
    "Monsters, Inc. (2001)": "Monsters University (2013)",
    "Raiders of the Lost Ark (1981)": "Indiana Jones and the Temple of Doom (1984)",
    "Sherlock Holmes (2009)": "Sherlock Holmes: A Game of Shadows (2011)",
    "Spider-Man (2002)": "Spider-Man 2 (2004)",
    "Star Trek (2009)": "Star Trek Into Darkness (2013)",
    "Star Wars (1977)": "Star Wars: Episode V - The Empire Strikes Back (1980)",
    "Taken (2008)": "Taken 2 (2012)",
    "The Bourne Identity (2002)": "The Bourne Supremacy (2004)",
    "The Godfather (1972)": "The Godfather: Part II (1974)",
    "The Hangover (2009)": "The Hangover Part II (2011)",
    "The Matrix (1999)": "The Matrix Reloaded (2003)",
    "The Terminator (1984)": "Terminator 2: Judgment Day (1991)",
    "Toy Story (1995)": "Toy Story 2 (1999)",
}
BARELY_KNOWN = 2  # users


def run(options: Namespace) -> None:
    folder = options.data / "movietweetings"
    corpus, ids = load_log(folder), {item["title"]: item["item_id"] for item in item_rows(folder)}
    published, catalogue = Fitted.of(corpus).published, corpus.catalogue
    audiences = user_matrix(corpus.log.visits, len(catalogue)).sign().sum(axis=0)
    missed, neighbours = [], []
    for film, sequel in SEQUELS.items():
        request = ListRequest(similar_to=ids[film])
        [made] = make_lists(published, [UserState()], request, ListDefaults(), corpus.now)
        found = [item["item_id"] for item in made.items]
        neighbours += found
        missed += [film] * (ids[sequel] not in found)
    barely_known = np.mean(audiences[catalogue.keys_of(neighbours)] <= BARELY_KNOWN)
    header("sequel among 10 neighbours", "neighbours with at most 2 users", "missed")
    row(f"{len(SEQUELS) - len(missed)} of {len(SEQUELS)}", f"{barely_known:.1%}", "; ".join(missed))
