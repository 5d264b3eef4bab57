from django.contrib import admin
from django.urls import include, path

from dashboard.accounts.settings import oidc_provider
from dashboard.accounts.views import admin_login, admin_password
from dashboard.api import api
from dashboard.base.api_errors import api_urls, bad_request, server_error
from dashboard.base.static_files import plotly_script
from dashboard.operations.metrics import metrics

urlpatterns = [
    path("", include("dashboard.overview.urls")),
    path("", include("dashboard.search.urls")),
    path("", include("dashboard.background.urls")),
    path("plan/", include("dashboard.timeline.urls")),
    path("compose/", include("dashboard.composer.urls")),
    path("", include("dashboard.machines.web.urls")),
    path("machines/<uuid:machine_id>/", include("dashboard.gateway.urls")),
    path("", include("dashboard.teams.urls")),
    path("sources/", include("dashboard.inventory.web.urls")),
    path("notifications/", include("dashboard.notifications.urls")),
    path("alerts/", include("dashboard.alerts.urls")),
    path("accounts/", include("dashboard.accounts.urls")),
    path("metrics", metrics, name="metrics"),
    path("admin/login/", admin_login, name="admin-login"),
    path("admin/password_change/", admin_password),
    path("admin/", admin.site.urls),
    path("api/v1/", api_urls(api)),
    path("static/plotly-<version>.min.js", plotly_script, name="plotly"),
]
if oidc_provider():
    urlpatterns.append(path("accounts/", include("dashboard.accounts.oidc")))
handler400 = bad_request
handler500 = server_error
