from hypothesis import given
from hypothesis import strategies as st

from app.data.catalogue import COLUMNS, Catalogue
from tests.samples import catalogue_of


@given(st.lists(st.integers(0, 9)))
def test_availability_is_right_whatever_moments_were_asked_about_before(moments):
    catalogue = catalogue_of(3, published_at=[None, 3, 5], expires_at=[5, 7, None])
    for now in moments:
        assert catalogue.availability(now).live.tolist() == [now < 5, 3 <= now < 7, now >= 5]


@given(st.lists(st.text("abé", min_size=1), unique=True), st.integers(1, 4))
def test_items_added_in_batches_are_in_id_order(item_ids, step):
    catalogue = Catalogue()
    for start in range(0, len(item_ids), step):
        added = item_ids[start : start + step]
        rows = {name: [None] * len(added) for name in COLUMNS}
        keys = range(start, start + len(added))
        catalogue = catalogue.with_items(rows | {"key": keys, "item_id": added})
    assert [catalogue.ids[key] for key in catalogue.id_order] == sorted(item_ids)
