from django.contrib import admin
from django.urls import include, path

from dashboard.accounts.views import admin_login
from dashboard.api import api
from dashboard.base.api_errors import api_urls, bad_request, server_error
from dashboard.base.static_files import plotly_script

urlpatterns = [
    path("", include("dashboard.overview.urls")),
    path("", include("dashboard.search.urls")),
    path("", include("dashboard.background.urls")),
    path("compose/", include("dashboard.composer.urls")),
    path("", include("dashboard.machines.urls")),
    path("sources/", include("dashboard.inventory.urls")),
    path("notifications/", include("dashboard.notifications.urls")),
    path("accounts/", include("dashboard.accounts.urls")),
    path("admin/login/", admin_login),
    path("admin/", admin.site.urls),
    path("api/v1/", api_urls(api)),
    path("static/plotly-<version>.min.js", plotly_script, name="plotly"),
]
handler400 = bad_request
handler500 = server_error
