from django.urls import path

from dashboard.inventory import views

app_name = "inventory"
urlpatterns = [
    path("", views.source_list, name="list"),
    path("import/", views.import_file, name="import"),
    path("add-local/", views.add_local, name="add-local"),
    path("<slug:name>/settings/", views.source_settings, name="settings"),
    path("<slug:name>/sync/", views.sync, name="sync"),
    path("<slug:name>/delete/", views.delete, name="delete"),
]
