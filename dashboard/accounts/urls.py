from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LogoutView
from django.urls import path

from dashboard.accounts import client_wheel, profile, views

app_name = "accounts"
urlpatterns = [
    path("login/", views.SignInView.as_view(), name="login"),
    path("logout/", login_not_required(LogoutView.as_view()), name="logout"),
    path("link/<secret>", views.follow_link, name="link"),
    path("welcome/<secret>", views.welcome, name="welcome"),
    path("profile/", profile.profile, name="profile"),
    path("profile/password/", profile.set_password, name="set_password"),
    path("profile/disconnect/", profile.disconnect, name="disconnect"),
    path("profile/email/", profile.set_email, name="set_email"),
    path("profile/mail-topics/", profile.set_mail_topics, name="set_mail_topics"),
    path("profile/keys/", profile.add_key, name="add_key"),
    path("profile/keys/<int:key_id>/remove/", profile.remove_key, name="remove_key"),
    path("profile/tokens/", profile.add_token, name="add_token"),
    path("profile/tokens/<int:token_id>/revoke/", profile.revoke_token, name="revoke_token"),
    path(f"client/{client_wheel.wheel_name()}", client_wheel.download, name="client_wheel"),
]
