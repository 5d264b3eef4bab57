from django.urls import path

from dashboard.search import views

app_name = "search"
urlpatterns = [path("templates/<str:name>/fit/", views.template_fit_partial, name="template-fit")]
