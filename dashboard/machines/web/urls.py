from django.urls import path

from dashboard.machines.web import downloads, node_views, selection, sweeps, views

app_name = "machines"
urlpatterns = [
    path("machines/", views.machine_list, name="list"),
    path("machines/launch/", views.launch_template, name="launch"),
    path("machines/selected/", selection.selected, name="selected"),
    path("machines/idle/", views.idle_list, name="idle"),
    path("machines/<uuid:machine_id>/", views.detail, name="detail"),
    path("machines/<uuid:machine_id>/stop/", views.stop, name="stop"),
    path("machines/<uuid:machine_id>/start/", views.start, name="start"),
    path("machines/<uuid:machine_id>/keep/", views.keep, name="keep"),
    path("machines/<uuid:machine_id>/remind/", views.remind, name="remind"),
    path("machines/<uuid:machine_id>/stop-idle/", views.stop_idle, name="stop-idle"),
    path("machines/<uuid:machine_id>/extend/", views.extend, name="extend"),
    path("machines/<uuid:machine_id>/relaunch/", views.launch_again, name="relaunch"),
    path("machines/<uuid:machine_id>/delete/", views.delete, name="delete"),
    path("machines/<uuid:machine_id>/log/", downloads.log, name="log"),
    path("machines/<uuid:machine_id>/key/", downloads.key, name="key"),
    path("sweeps/<int:sweep_id>/", sweeps.page, name="sweep"),
    path("sweeps/<int:sweep_id>/cancel/", sweeps.cancel, name="cancel-sweep"),
    path("sweeps/<int:sweep_id>/run-failed/", sweeps.run_failed, name="run-failed"),
    path("nodes/<int:node_id>/maintenance/", node_views.maintenance, name="maintenance"),
    path("nodes/<int:node_id>/notes/", node_views.notes, name="notes"),
]
