import re
from html import unescape


def test_a_refused_name_stays_in_its_box_and_an_accepted_one_does_not(world, start, client_as, member, admin):
    browser, address = client_as(member), f"/machines/{start()['id']}/guests/"

    def box_after(typed):
        page = browser.post(address, {"username": typed}, follow=True).text
        return unescape(re.search(r'id="guest-name" name="username" value="([^"]*)"', page)[1])

    assert [box_after(typed) for typed in ('ad"min & é', "member", "admin")] == ['ad"min & é', "member", ""]
