from datetime import timedelta

import time_machine
from django.utils import timezone

from dashboard.notifications import inbox
from tests.rigs.notifications import tell


def unread_titles(user):
    return [notification.title for notification in inbox.unread(user)]


def test_a_key_tells_each_user_once_even_after_it_was_read(member, admin, django_assert_num_queries):
    inbox.mark_read(member, pk=tell(member, "first", key="same").pk)
    with django_assert_num_queries(2):  # one is the test's own
        assert tell(member, "second", key="same").title == "first"
    tell(admin, "third", key="same")
    assert (unread_titles(member), unread_titles(admin)) == ([], ["third"])


def test_following_one_marks_it_read_and_leads_to_its_page(client_as, member):
    followed, _ = tell(member, "followed", path="/machines/?state=running"), tell(member, "other")
    assert client_as(member).get(f"/notifications/{followed.pk}/").url == "/machines/?state=running"
    assert unread_titles(member) == ["other"]


def test_dismissing_all_spares_what_arrived_since(client_as, viewer):
    _, seen, _ = tell(viewer, "old"), tell(viewer, "seen"), tell(viewer, "new")
    client_as(viewer).post(f"/notifications/{seen.pk}/dismiss-up-to/")
    assert unread_titles(viewer) == ["new"]


def test_not_even_an_admin_sees_or_reads_those_of_another(client_as, member, admin):
    address, browser = f"/notifications/{tell(member, 'private').pk}/", client_as(admin)
    assert "private" not in browser.get("/notifications/", {"user": member.pk}).text
    assert browser.get(address).status_code == 404
    browser.post(f"{address}dismiss/")
    browser.post(f"{address}dismiss-up-to/")
    assert unread_titles(member) == ["private"]


def test_the_list_is_paged_shows_text_as_text_and_marks_the_simulated(client_as, member):
    tell(member, "<b>oldest</b>", simulated=True)
    for number in range(50):
        tell(member, f"newer {number}")
    first, second = (client_as(member).get("/notifications/", {"page": page}).text for page in ("nonsense", 2))
    assert 'href="?page=2"' in first
    assert ("oldest" in first, "Simulated" in first) == (False, False)
    assert ("&lt;b&gt;oldest" in second, "Simulated" in second) == (True, True)


def test_those_over_30_days_old_are_pruned(member):
    for days in (31, 29):
        with time_machine.travel(timezone.now() - timedelta(days=days)):
            tell(member, f"{days} days")
    inbox.prune_notifications()
    assert unread_titles(member) == ["29 days"]
