"""The world of bait dressed as a magazine, with names that a person can read."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, Self

import numpy as np

from app import times
from app.arrays import Floats, Ints
from app.simulation.play import Traffic
from app.simulation.worlds import TOPICS, World, make_world

# A topic's titles are its patterns filled with its subjects. The first five are the world's bait.
_PATTERNS_AND_SUBJECTS = {
    "Gossip": (
        "{} snubs an old friend|{} was seen with whom?|The text that ruined {}|{} hits back|"
        "Inside the mansion of {}|{} looks so different now|The secret of {} is out|"
        "Fans turn on {}|{} storms off the set|What {} said at the party",
        "a pop idol|a TV chef|a soap star|a duchess|a striker|a film diva|a tech heir|"
        "a supermodel|a rock legend|a talk-show host|an influencer|a child star",
    ),
    "Outrage": (
        "You will be furious about {}|The scandal of {}|They lied to you about {}|Ban {} now|"
        "{}: the last straw|Who gets rich from {}?|The war on {}|Nobody dares mention {}|"
        "{} go too far|Fury over {}",
        "parking fines|cycle lanes|school dinners|self-checkouts|train fares|wheelie bins|"
        "leaf blowers|booking fees|dress codes|speed bumps|hotel towels|plastic straws",
    ),
    "Quizzes": (
        "Which {} are you?|Only a genius can name this {}|Pick a {}, and we guess your age|"
        "Your {} reveals your future|Can you spot the fake {}?|What your {} says about you|"
        "Rate each {} in ten seconds|Most people miss the hidden {}|Design a {}, find true love|"
        "The hardest {} quiz ever",
        "sandwich|dog|villain|hat|dinosaur|cake|pizza|flag|sofa|wizard|biscuit|haircut",
    ),
    "Fails": (
        "17 {} fails|{} disasters caught on camera|The worst {} ever|This {} went very wrong|"
        "Wait for the end of this {}|One {}, instant regret|Try not to laugh: {} edition|"
        "The {} that broke the internet|Nobody expected this {}|How not to do a {}",
        "wedding|ski jump|barbecue|proposal|boat launch|workout|magic trick|road trip|"
        "live broadcast|house move|picnic|dance-off",
    ),
    "Miracle cures": (
        "Doctors hate {}|{} melts fat overnight|Look ten years younger with {}|"
        "A week of {} changed everything|The one weird trick: {}|Is {} the new sleep?|"
        "Billionaires swear by {}|{}, and never be tired again|Why {} sells out|Detox with {}",
        "celery juice|ice water|charcoal|vinegar|moon dust|cabbage soup|butter coffee|"
        "snail cream|raw garlic|seaweed|pink salt|beetroot",
    ),
    "Science": (
        "How {} work|What we still do not know about {}|Measuring {}|The mathematics of {}|"
        "{}, from first principles|A field guide to {}|The experiment that explained {}|"
        "{} up close|Where {} come from|A year of studying {}",
        "tides|vaccines|black holes|glaciers|magnets|enzymes|earthquakes|rainbows|neurons|"
        "comets|coral reefs|crystals",
    ),
    "History": (
        "A short history of {}|Daily life in {}|The rise of {}|Letters from {}|Mapping {}|"
        "The last days of {}|What they ate in {}|Digging up {}|The merchants of {}|Who built {}",
        "Carthage|Timbuktu|Venice|Angkor|Babylon|Byzantium|Cusco|Edo|Samarkand|Pompeii|"
        "Alexandria|Petra",
    ),
    "Cooking": (
        "{}, step by step|Mastering {}|{} on a weeknight|The science of {}|{} for beginners|"
        "Three ways with {}|{} as it is made at home|Rescuing {}|{} for a crowd|"
        "A better way to make {}",
        "sourdough|risotto|dal|dumplings|ramen|mole|gnocchi|kimchi|custard|flatbread|paella|pho",
    ),
    "Gardening": (
        "Growing {}|{} from seed|Caring for {} in winter|{} in pots|The right soil for {}|"
        "When to cut back {}|{} in a small garden|A first year with {}|Watering {}|"
        "Old varieties of {}",
        "tomatoes|roses|figs|ferns|beans|dahlias|herbs|apples|chillies|tulips|grasses|vines",
    ),
    "Languages": (
        "A first hour of {}|The sounds of {}|Reading a poem in {}|{} verbs made plain|"
        "Small talk in {}|Where {} came from|{} through songs|Writing a letter in {}|"
        "A hundred words of {}|Thinking in {}",
        "Spanish|Japanese|Swahili|Welsh|Arabic|Finnish|Hindi|Greek|Korean|Polish|Turkish|Latin",
    ),
}
TOPIC_NAMES = list(_PATTERNS_AND_SUBJECTS)
BAIT = TOPIC_NAMES[: TOPICS // 2]
_FIRST_NAMES = (
    "ada ben cleo dev eli fay gus hana ivo jun kai lena max nia omar pia raj sam tess uma"
)


def _titles(topic: str, rng: np.random.Generator) -> list[str]:
    patterns, subjects = (text.split("|") for text in _PATTERNS_AND_SUBJECTS[topic])
    titles = [pattern.format(subject) for pattern, subject in product(patterns, subjects)]
    return [title[0].upper() + title[1:] for title in rng.permutation(titles).tolist()]


@dataclass(frozen=True)
class Magazine:
    world: World
    items: list[dict[str, Any]]  # as /items takes them
    user_ids: list[str]

    @classmethod
    def of(cls, n_users: int, n_items: int, rng: np.random.Generator) -> Self:
        world, names = make_world("bait", n_users, n_items, rng), _FIRST_NAMES.split()
        assert world.item_topics is not None
        titles, counts = [_titles(topic, rng) for topic in TOPIC_NAMES], [0] * TOPICS
        items = []
        for topic, vector in zip(world.item_topics, world.item_vectors.tolist(), strict=True):
            part, place = divmod(counts[topic], len(titles[topic]))
            counts[topic] += 1
            items.append(
                {
                    "item_id": f"{TOPIC_NAMES[topic].split()[-1].lower()}-{counts[topic]}",
                    "title": titles[topic][place] + (f", part {part + 1}" if part else ""),
                    "categories": [TOPIC_NAMES[topic]],
                    "attributes": {"minutes": int(rng.integers(1, 16))},
                    "vector": vector,
                }
            )
        user_ids = [f"{names[n % len(names)]}{n // len(names) or ''}" for n in range(n_users)]
        return cls(world, items, user_ids)

    def arrivals(self, traffic: Traffic, start: int, last_days: Floats) -> list[dict[str, Any]]:
        """`last_days` says when each user leaves for good."""
        item_ids = [self.items[item]["item_id"] for item in traffic.items.tolist()]
        visits = zip(traffic.users, traffic.times, pairwise(traffic.item_offsets), strict=True)
        return [
            {
                "user_id": self.user_ids[user],
                "timestamp": start + int(day * times.DAY),
                "items": item_ids[first:last],
            }
            for user, day, (first, last) in visits
            if day < last_days[user]
        ]

    def bait_shares(self, lists: Ints) -> Floats:  # lists: (users, length)
        is_bait = np.array([item["categories"][0] in BAIT for item in self.items])
        return is_bait[lists].mean(axis=1)
