from django.contrib import admin
from django.urls import include, path

from dashboard.api import api
from dashboard.base.api_errors import api_urls

urlpatterns = [
    path("", include("dashboard.overview.urls")),
    path("", include("dashboard.search.urls")),
    path("", include("dashboard.background.urls")),
    path("compose/", include("dashboard.composer.urls")),
    path("machines/", include("dashboard.machines.urls")),
    path("sources/", include("dashboard.inventory.urls")),
    path("accounts/", include("dashboard.accounts.urls")),
    path("admin/", admin.site.urls),
    path("api/v1/", api_urls(api)),
]
