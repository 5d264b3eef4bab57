from django.urls import path

from dashboard.background import views

app_name = "background"
urlpatterns = [path("healthz", views.healthz, name="healthz")]
