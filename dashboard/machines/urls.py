from django.urls import path

from dashboard.machines import downloads, views

app_name = "machines"
urlpatterns = [
    path("", views.machine_list, name="list"),
    path("launch/", views.launch_template, name="launch"),
    path("<uuid:machine_id>/", views.detail, name="detail"),
    path("<uuid:machine_id>/delete/", views.delete, name="delete"),
    path("<uuid:machine_id>/log/", downloads.log, name="log"),
    path("<uuid:machine_id>/key/", downloads.key, name="key"),
]
