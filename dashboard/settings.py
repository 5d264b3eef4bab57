"""Django's settings, from the NODEYARD_* environment variables."""

from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
import environ
import platformdirs

from dashboard import data_folder, servers
from dashboard.accounts.settings import access_settings
from dashboard.gateway.settings import apps_domain
from dashboard.https import https_settings
from dashboard.notifications.mail_settings import mail_server

# Lets annotations such as ModelAdmin[Machine] run.
django_stubs_ext.monkeypatch()

env = environ.Env()
env.prefix = "NODEYARD_"

_package = Path(__file__).resolve().parent
# A wheel carries templates and static files inside the package; a checkout has them beside it.
ASSETS_DIR = _package / "_bundled" if (_package / "_bundled").is_dir() else _package.parent
DATA_DIR = Path(env.str("DATA_DIR", "") or platformdirs.user_data_dir("nodeyard")).expanduser().resolve()
data_folder.prepare(DATA_DIR)

SITE_URL: str = env.str("URL", "").rstrip("/")
APPS_DOMAIN = apps_domain(env.str("APPS_DOMAIN", ""), SITE_URL)
LOCAL_RUNTIME: str = env.str("LOCAL_RUNTIME", "auto").strip().lower() or "auto"
COMPUTER: str = env.str("COMPUTER", "").strip()
SECRET_KEY = env.str("SECRET_KEY", "") or data_folder.stored_secret_key(DATA_DIR)
DEBUG = False

_site = urlsplit(SITE_URL)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *([_site.hostname] if _site.hostname else [])]
CSRF_TRUSTED_ORIGINS = [f"{_site.scheme}://{_site.netloc}"] if _site.hostname else []
# Cookies ignore ports, so Django's default names would clash with other sites on localhost.
SESSION_ENGINE = "dashboard.accounts.signing_in"
SESSION_COOKIE_NAME = "nodeyard_session"
CSRF_COOKIE_NAME = "nodeyard_csrf"
globals().update(https_settings(SITE_URL))

INSTALLED_APPS = [
    "dashboard.operations",
    "dashboard.overview",
    "dashboard.timeline",
    "dashboard.composer",
    "dashboard.teams",
    "dashboard.alerts",
    "dashboard.gateway",
    "dashboard.machines",
    "dashboard.search",
    "dashboard.samples",
    "dashboard.catalog",
    "dashboard.inventory",
    "dashboard.notifications",
    "dashboard.accounts",
    "dashboard.live",
    "dashboard.background",
    "dashboard.base",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "django_htmx",
    "ninja",
    "template_partials",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "dashboard.base.static_files.CompressTextMiddleware",
    "dashboard.base.static_files.static_files_middleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "dashboard.background.outages.OutageMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "dashboard.accounts.audit.current_request_middleware",
    "dashboard.input_checks.InputMiddleware",
]

ROOT_URLCONF = "dashboard.urls"
FORM_RENDERER = "django.forms.renderers.TemplatesSetting"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS_DIR / "static"]
SERVESTATIC_USE_FINDERS = True
STORAGES = {
    "default": {"BACKEND": "django.core.files.storage.FileSystemStorage"},
    "staticfiles": {"BACKEND": "dashboard.base.static_files.VersionedStorage"},
}

DATABASES = {"default": servers.database(env.str("DATABASE_URL", ""), DATA_DIR)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
# PostgreSQL ends a transaction whose process says nothing for this long, since it holds up every other writer.
WRITER_SILENCE_SECONDS: float = 15
REDIS_URL = servers.redis_url(env.str("REDIS_URL", ""))
CHANNEL_LAYERS = servers.channel_layers(REDIS_URL)

AUTH_USER_MODEL = "accounts.User"
LOGIN_URL = "accounts:login"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = "accounts:login"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "img-src": ["'self'", "data:", "blob:"],
        # Plotly writes its own style sheet, and bars take their width from a style attribute.
        "style-src": ["'self'", "'unsafe-inline'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

_mail = mail_server(env.str("EMAIL_URL", ""), env.str("EMAIL_FROM", ""))
EMAIL_HOST, EMAIL_PORT = _mail.host, _mail.port
EMAIL_HOST_USER, EMAIL_HOST_PASSWORD = _mail.user, _mail.password
EMAIL_USE_TLS, EMAIL_USE_SSL = _mail.use_tls, _mail.use_ssl
DEFAULT_FROM_EMAIL = _mail.sender
EMAIL_TIMEOUT = 15  # seconds for each answer of the mail server

TIME_ZONE = "UTC"
USE_I18N = False

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "{asctime} {levelname} {name}[{process}]: {message}", "style": "{"}},
    "filters": {"outages": {"()": "dashboard.logs.OutagesInBrief"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["outages"]}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "dashboard": {"level": "INFO"},
        # A refusal is an answer to its caller, not news for the operator.
        "django.request": {"level": "ERROR"},
        "django.security.DisallowedHost": {"level": "CRITICAL"},
        # These tell of every attempt to reconnect. Our own code reports the outage once.
        "psycopg.pool": {"level": "ERROR"},
        "celery.worker.consumer": {"level": "CRITICAL"},
        "kombu": {"level": "ERROR"},
        # These may repeat the address of an alert channel, which is a secret.
        "apprise": {"propagate": False},
        "urllib3": {"level": "ERROR"},
    },
}

globals().update(access_settings(env, globals()))
