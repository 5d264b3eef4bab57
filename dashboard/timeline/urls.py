from django.urls import path

from dashboard.timeline import views

app_name = "timeline"
urlpatterns = [
    path("", views.plan, name="plan"),
    path("calendar/", views.calendar, name="calendar"),
    path("calendar/revoke/", views.revoke_calendar, name="revoke_calendar"),
    path("calendar.ics", views.feed, name="feed"),
]
