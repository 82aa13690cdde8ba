"""`export recommendations` gives each user the list that the service would."""

import json
from collections import defaultdict

import pytest

from tests.samples import shop

USERS = [f"u{number}" for number in range(12)]
EXPERIMENT = "utility,fresh=next"


@pytest.fixture
def trial(start_service):
    service = start_service(experiment=EXPERIMENT)
    shop(service, users=USERS)
    service.work()
    return service


def arm_sizes(service):
    return {arm["name"]: arm["users"] for arm in service.get("/experiment")["arms"] if arm["users"]}


@pytest.mark.parametrize("settings", [{"experiment": EXPERIMENT}, {}], ids=["named", "not named"])
def test_each_user_gets_the_list_of_their_arm(trial, shell, settings):
    trial.get("/recommend/u0")
    exported = defaultdict(list)
    for row in shell.stored("recommendations", **settings):
        exported[row["user_id"]].append((row["item_id"], row["objective"], row.get("arm")))
    counted = arm_sizes(trial)

    for user in USERS:
        reply = trial.get(f"/recommend/{user}")
        served = [(item["item_id"], reply["objective"], reply["arm"]) for item in reply["items"]]
        assert exported[user] == served
    assert counted == arm_sizes(trial)
    assert (set(counted), sum(counted.values())) == ({"utility", "fresh"}, len(USERS))


def test_looking_at_a_person_puts_them_in_no_arm(trial, shell):
    held = json.loads(shell.run("export", "--user", "u1"))
    assert trial.client.get("/dashboard/user?id=u1").status_code == 200
    assert arm_sizes(trial) == {}
    assert [row["item_id"] for row in held["recommendations"]] == trial.ids("/recommend/u1")


def test_an_experiment_that_has_ended_steers_no_export(trial, start_service, shell):
    for user in USERS:
        trial.get(f"/recommend/{user}")
    start_service(objective="engagement")
    rows = shell.stored("recommendations")
    assert {(row["objective"], row.get("arm")) for row in rows} == {("engagement", None)}


def test_an_export_cannot_deal_users_into_another_experiment(trial, shell):
    arm = trial.get("/recommend/u0")["arm"]
    with pytest.raises(SystemExit, match="the service runs utility,fresh=next"):
        shell.stored("recommendations", experiment="a=balanced,b=engagement")
    assert arm_sizes(trial) == {arm: 1}


def test_an_export_that_names_an_objective_stands_outside_the_experiment(trial, shell, tmp_path):
    shell.run("export", "recommendations", tmp_path / "lists.csv", "--objective", "engagement")
    assert (tmp_path / "lists.csv").read_text().count('"engagement"') == 10 * len(USERS)
    assert arm_sizes(trial) == {}
