from django.urls import include, path

from dashboard.composer import views

app_name = "composer"
urlpatterns = [
    path("", views.compose, name="compose"),
    path("saved/<str:number>/", views.saved, name="saved"),
    path("saved/<int:number>/<str:signature>/", views.shared, name="shared"),
    path("template/", views.new_template, name="new-template"),
    path("", include("dashboard.composer.exchange.urls")),
]
