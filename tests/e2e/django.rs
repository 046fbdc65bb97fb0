//! Signing in to Django's own admin site.

use std::process::Command;

use testkit::Process;

use crate::members::with_password;
use crate::sandbox::{Sandbox, sorted, text};

/// A whole Django project, with an administrator and 250 users. It prints its port, and ends all sessions at its
/// fifth request.
const PROJECT: &str = r#"
import itertools, sys
from wsgiref.simple_server import make_server
import django
from django.conf import settings
settings.configure(
    SECRET_KEY="test", ALLOWED_HOSTS=["*"], ROOT_URLCONF=__name__, STATIC_URL="/static/",
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "django.db"}},
    INSTALLED_APPS=[f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes", "sessions", "messages")],
    MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware", "django.middleware.csrf.CsrfViewMiddleware",
                "django.contrib.auth.middleware.AuthenticationMiddleware", "django.contrib.messages.middleware.MessageMiddleware"],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True, "OPTIONS": {"context_processors": [
        "django.template.context_processors.request", "django.contrib.auth.context_processors.auth",
        "django.contrib.messages.context_processors.messages"]}}])
django.setup()
from django.contrib import admin
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.urls import path
urlpatterns = [path("admin/", admin.site.urls)]
call_command("migrate", verbosity=0)
User.objects.create_superuser("admin", password="p4ss word+é")
User.objects.bulk_create(User(username=f"user{n:03}") for n in range(250))
inner, requests = get_wsgi_application(), itertools.count(1)
def application(environ, start_response):
    if environ["REQUEST_METHOD"] == "POST":
        print("POST", file=open("posts", "a"))
    if next(requests) == 5:
        Session.objects.all().delete()
    return inner(environ, start_response)
server = make_server("127.0.0.1", 0, application)
print(f"port {server.server_port}", file=sys.stderr, flush=True)
server.serve_forever()
"#;

#[test]
#[ignore = "needs Django's django-admin on the PATH"]
fn every_user_is_read_from_the_admin_site_through_a_session_that_ends() {
    let sandbox = Sandbox::on_sqlite();
    sandbox.write("project.py", PROJECT);
    let script = "exec \"$(dirname \"$(command -v django-admin)\")/python3\" project.py";
    let server = Process::spawn(Command::new("sh").args(["-c", script]).current_dir(sandbox.path("")));
    let admin = format!("http://127.0.0.1:{}/admin", server.wait_for_line("port ").trim());
    let source = |browser| {
        let login = format!(
            "url = '{admin}/login/'\nform = {{ username = 'admin', password = '${{PASSWORD}}' }}\nbrowser = {browser}"
        );
        let rule = "table = '#result_list'\nnext = '.paginator a'\nkey = 'Username'";
        sandbox.source(&format!("{admin}/auth/user/"), &format!("[login]\n{login}\n[[page]]\n{rule}"));
    };
    let mut users: Vec<_> = (0..250).map(|number| format!("user{number:03}")).collect();
    users.insert(0, "admin".into());

    for (browser, posts) in [(false, 2), (true, 3)] {
        source(browser);
        sandbox.run(&with_password("p4ss word+é", "crawl s.toml --again")).exits(0);
        assert_eq!(sorted(sandbox.records().iter().map(|record| text(&record["Username"]))), users);
        assert_eq!(sandbox.read("posts").lines().count(), posts);
    }
    source(false);
    sandbox
        .run(&with_password("wr0ng", "crawl s.toml --again"))
        .exits(3)
        .says("Please enter the correct username and password");
    assert_eq!((sandbox.read("posts").lines().count(), sandbox.store_holds("p4ss")), (5, false));
}
