from django.urls import path

from dashboard.search import views

app_name = "search"
urlpatterns = [
    path("nodes/", views.nodes, name="nodes"),
    path("nodes/export.csv", views.export, name="export"),
    path("nodes/<int:node_id>/", views.node, name="node"),
    path("templates/<str:name>/fit/", views.template_fit_partial, name="template-fit"),
]
