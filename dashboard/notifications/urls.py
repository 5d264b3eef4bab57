from django.urls import path

from dashboard.notifications import views

app_name = "notifications"
urlpatterns = [
    path("", views.notification_list, name="list"),
    path("<int:notification_id>/", views.follow, name="follow"),
    path("<int:notification_id>/dismiss/", views.dismiss, name="dismiss"),
    path("<int:notification_id>/dismiss-up-to/", views.dismiss_up_to, name="dismiss_up_to"),
]
