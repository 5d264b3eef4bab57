from django.urls import path

from dashboard.overview import views

app_name = "overview"
urlpatterns = [
    path("", views.home, name="home"),
    path("templates/", views.templates, name="templates"),
    path("demo/", views.add_demo, name="add-demo"),
    path("demo/remove/", views.remove_demo, name="remove-demo"),
]
