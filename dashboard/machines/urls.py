from django.urls import path

from dashboard.machines import downloads, node_views, views

app_name = "machines"
urlpatterns = [
    path("", views.machine_list, name="list"),
    path("launch/", views.launch_template, name="launch"),
    path("<uuid:machine_id>/", views.detail, name="detail"),
    path("<uuid:machine_id>/stop/", views.stop, name="stop"),
    path("<uuid:machine_id>/start/", views.start, name="start"),
    path("<uuid:machine_id>/extend/", views.extend, name="extend"),
    path("<uuid:machine_id>/relaunch/", views.launch_again, name="relaunch"),
    path("<uuid:machine_id>/delete/", views.delete, name="delete"),
    path("<uuid:machine_id>/log/", downloads.log, name="log"),
    path("<uuid:machine_id>/key/", downloads.key, name="key"),
    path("on-node/<int:node_id>/", node_views.maintenance, name="maintenance"),
]
