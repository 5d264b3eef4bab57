from django.urls import path

from dashboard.alerts import views

app_name = "alerts"
urlpatterns = [
    path("", views.alert_list, name="list"),
    path("<str:name>/settings/", views.change, name="change"),
    path("<str:name>/delete/", views.delete, name="delete"),
    path("<str:name>/test/", views.send_test, name="test"),
]
