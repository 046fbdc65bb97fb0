//! A job's settings, clients and caches, as its request tasks see them.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard};
use url::Url;

use super::render_cache::RenderCache;
use super::seen_links::SeenLinks;
use super::sessions::Sessions;
use super::sign_in_pages::SignInPages;
use super::start_urls::StartUrls;
use crate::archive::Writer;
use crate::crawl::archiving::{EarlierArchives, Recorder, Replay};
use crate::extract::handler::{Registry, Runner};
use crate::fetch::browser::Browser;
use crate::fetch::{Fetcher, SetupError};
use crate::files;
use crate::model::address::Reach;
use crate::model::mask::OwnKeys;
use crate::model::request::{Request, RequestKind};
use crate::model::scope::{Root, Roots};
use crate::model::url::CanonicalUrl;
use crate::parse::robots::Robots;
use crate::parse::sitemap;
use crate::source::{Login, LoginMethod, Proxy, Rule, Source, Variables};
use crate::store::{JobSnapshot, Location};
use crate::subprocess::Subprocess;

/// What all of one job's requests share on this worker.
pub struct JobContext {
    pub source: Arc<Source>,
    pub start_urls: StartUrls,
    pub fetcher: Fetcher,
    pub secrets: Variables,
    pub own_keys: OwnKeys,
    pub archive: Option<Arc<Writer>>,
    earlier_archives: Option<Arc<EarlierArchives>>,
    pub files: Option<Arc<files::Folder>>,
    pub replay: Option<Replay>,
    pub renderer: Option<Renderer>,
    pub sign_in_pages: SignInPages,
    pub sessions: Option<Arc<Sessions>>,
    /// The handlers, by the name of their rule.
    runners: HashMap<String, Runner>,
    roots: RwLock<Roots>,
    seen: Mutex<SeenLinks>,
    seeds_private: AtomicBool,
    /// When each host that a robots.txt has redirected to may next be sent a request.
    robots_redirect_hosts: Mutex<HashMap<String, Instant>>,
}

/// A job's browser, with the cache that its pages share.
pub struct Renderer {
    pub browser: Browser,
    pub cache: RenderCache,
    /// The robots.txt of each origin on which a page has navigated or had a frame, and when it was read.
    pub robots: tokio::sync::Mutex<HashMap<String, (Robots, Instant)>>,
}

/// The settings that belong to this process, and that the store does not hold.
#[derive(Clone, Default)]
pub struct WorkerEnvironment {
    /// The proxies as the user gave them. The store holds them without their passwords.
    pub proxies: Vec<Proxy>,
    /// The logins as the user gave them, for the same reason.
    pub logins: Vec<Login>,
    pub handlers: Registry,
    /// The store in which a re-extraction looks its pages up, and workers share a login.
    pub store: Option<Location>,
    /// A host name, and the address to use for it instead of asking DNS.
    pub pinned: Option<(String, SocketAddr)>,
}

impl WorkerEnvironment {
    /// An environment that knows the passwords of these sources.
    pub fn new<'a>(sources: impl IntoIterator<Item = &'a Source>, handlers: Registry, store: Option<Location>) -> Self {
        let mut environment = Self { handlers, store, ..Self::default() };
        for source in sources {
            environment.learn_passwords(source);
        }
        environment
    }

    /// Keeps a source's proxy and login, in place of any that differ only by their passwords.
    pub fn learn_passwords(&mut self, source: &Source) {
        self.proxies.retain(|known| Some(known) != source.fetch.proxy.as_ref());
        self.proxies.extend(source.fetch.proxy.clone());
        self.logins.retain(|known| Some(known) != source.login.as_ref());
        self.logins.extend(source.login.clone());
    }

    /// A source's login, with its password if this process was given that.
    fn login_of(&self, source: &Source) -> Option<Login> {
        let stored = source.login.as_ref()?;
        Some(self.logins.iter().find(|given| *given == stored).unwrap_or(stored).clone())
    }
}

impl JobContext {
    pub fn new(source: Arc<Source>, local: &WorkerEnvironment) -> Result<Self, SetupError> {
        let mut settings = source.fetch.clone();
        if let Some(stored) = &mut settings.proxy
            && let Some(given) = local.proxies.iter().find(|&given| *given == *stored)
        {
            *stored = given.clone();
        }
        let mut fetcher = Fetcher::new(&settings, local.pinned.clone())?;
        let mut runners = HashMap::new();
        for rule in &source.rules {
            let Some(handler) = &rule.handler else { continue };
            let runner = Runner::new(handler, &local.handlers, settings.timeout)
                .map_err(|problem| SetupError::Handler(rule.name.clone(), problem))?;
            runners.insert(rule.name.clone(), runner);
        }
        let mut secrets = Variables::secrets_of(&source)?;
        let mut sessions = None;
        if let Some(login) = local.login_of(&source) {
            if let LoginMethod::Command(command) = &login.method {
                Subprocess::new("command", command, settings.timeout).map_err(SetupError::Login)?;
            }
            for password in login.passwords()? {
                secrets.add_secret(password);
            }
            sessions = Some(Arc::new(Sessions::new(login, &source, None)?));
        }
        let own_keys = source.own_keys();
        let replay = match (&source.origin, &local.store) {
            (Some(origin), Some(store)) => Some(Replay::new(origin.clone(), &source.scope, store)?),
            _ => None,
        };
        let renderer = if source.needs_browser() && source.origin.is_none() {
            let browser = Browser::new(&settings).map_err(SetupError::Browser)?;
            Some(Renderer { browser, cache: RenderCache::default(), robots: tokio::sync::Mutex::default() })
        } else {
            None
        };
        if source.archive.is_some() {
            fetcher = fetcher.without_zstd();
        }
        Ok(Self {
            runners,
            secrets,
            own_keys,
            archive: None,
            earlier_archives: None,
            files: None,
            replay,
            renderer,
            sessions,
            fetcher,
            start_urls: StartUrls::of(&source),
            source,
            sign_in_pages: SignInPages::default(),
            roots: RwLock::default(),
            seen: Mutex::default(),
            seeds_private: AtomicBool::new(false),
            robots_redirect_hosts: Mutex::default(),
        })
    }

    /// Builds the context of a stored job, with a writer for its archive and its folder for files, if it has those.
    pub fn of_job(
        JobSnapshot { job, name, source, folder, .. }: &JobSnapshot,
        local: &WorkerEnvironment,
    ) -> Result<Self, SetupError> {
        let facts = vec![
            ("isPartOf", name.clone()),
            ("robots", if source.fetch.robots { "obey" } else { "ignore" }.into()),
            ("http-header-user-agent", source.fetch.user_agent().into()),
        ];
        let archive = match (folder, &source.archive) {
            (Some(folder), Some(archive)) => Some(Arc::new(Writer::new(folder.clone(), archive.rotate, facts))),
            _ => None,
        };
        let dedupes = source.archive.as_ref().is_some_and(|archive| archive.dedupe);
        let earlier_archives = match &local.store {
            Some(store) if dedupes => Some(Arc::new(EarlierArchives::new(*job, store)?)),
            _ => None,
        };
        let files = open_files(source)?.map(Arc::new);
        let stored_as = local.store.as_ref().map(|store| (store, name.as_str(), *job));
        let sessions =
            local.login_of(source).map(|login| Sessions::new(login, source, stored_as)).transpose()?.map(Arc::new);
        Ok(Self { archive, earlier_archives, files, sessions, ..Self::new(source.clone(), local)? })
    }

    /// A copy with the same scope, archive and session, but a new fetcher and new handlers, since those could be stuck.
    pub fn restarted(&self, local: &WorkerEnvironment) -> Result<Self, SetupError> {
        let roots = RwLock::new(self.roots().clone());
        let seeds_private = AtomicBool::new(self.seeds_private.load(Ordering::Relaxed));
        Ok(Self {
            roots,
            seeds_private,
            archive: self.archive.clone(),
            earlier_archives: self.earlier_archives.clone(),
            files: self.files.clone(),
            sessions: self.sessions.clone(),
            ..Self::new(self.source.clone(), local)?
        })
    }

    pub fn update(&self, job_snapshot: &JobSnapshot) {
        self.seeds_private.store(job_snapshot.seeds_private, Ordering::Relaxed);
        if !job_snapshot.roots.is_empty() {
            self.add_roots(job_snapshot.roots.iter().cloned());
        }
    }

    pub fn add_roots(&self, roots: impl Iterator<Item = Root>) {
        self.roots.write().extend(roots);
    }

    /// What puts responses into the job's archive, if it has one.
    pub fn recorder(&self) -> Option<Recorder<'_>> {
        let earlier = self.earlier_archives.as_deref();
        Some(Recorder { source: &self.source, secrets: &self.secrets, writer: self.archive.as_ref()?, earlier })
    }

    pub fn runner(&self, rule: &Rule) -> Option<&Runner> {
        self.runners.get(&rule.name)
    }

    /// The canonical form of a URL found on the page at `home`, with the user's secrets concealed.
    pub fn canonical(&self, url: Url, home: &Url) -> Option<CanonicalUrl> {
        let url = self.fetcher.variables().conceal_url(url, home);
        let with_route = url.fragment().map(|_| url.to_string());
        let canonical = CanonicalUrl::new(url, &self.source.scope.strip_params).ok()?;
        Some(self.source.with_route_if_rendered(canonical, with_route.as_deref().unwrap_or(""), None))
    }

    pub fn body_limit(&self, request: &Request) -> u64 {
        let max_body = self.source.fetch.max_body;
        if request.kind == RequestKind::Sitemap { max_body.max(sitemap::MAX_BYTES) } else { max_body }
    }

    pub fn roots(&self) -> RwLockReadGuard<'_, Roots> {
        self.roots.read()
    }

    pub fn seen(&self) -> MutexGuard<'_, SeenLinks> {
        self.seen.lock()
    }

    /// Reserves a turn at a host that a robots.txt redirects to, and returns how long to wait for it.
    ///
    /// That host is not leased, and many sites may redirect to it, so its delay is kept here.
    pub fn reserve_robots_redirect(&self, host: &str, delay: Duration) -> Duration {
        let mut robots_redirect_hosts = self.robots_redirect_hosts.lock();
        let now = Instant::now();
        robots_redirect_hosts.retain(|_, free_at| *free_at > now);
        let free_at = robots_redirect_hosts.entry(host.into()).or_insert(now);
        std::mem::replace(free_at, *free_at + delay) - now
    }

    pub fn reach_for(&self, url: &CanonicalUrl) -> Reach {
        self.source.fetch.reach_for(url, self.seeds_private.load(Ordering::Relaxed))
    }
}

fn open_files(source: &Source) -> Result<Option<files::Folder>, SetupError> {
    source.files.as_ref().map(|files| files::Folder::open(&files.dir)).transpose().map_err(SetupError::Files)
}

/// Checks that a job of this source could start, so that a bad setup fails before there is a job.
///
/// With `is_for_workers`, a missing handler, browser or command is no error, since the workers may have it.
pub fn check_setup(source: &Source, local: &WorkerEnvironment, is_for_workers: bool) -> Result<(), SetupError> {
    match JobContext::new(Arc::new(source.clone()), local) {
        Err(SetupError::Handler(..) | SetupError::Browser(_) | SetupError::Login(_)) if is_for_workers => {
            Fetcher::new(&source.fetch, None).map(drop)
        }
        Ok(JobContext { renderer: Some(renderer), .. }) if !is_for_workers => {
            renderer.browser.try_out().map_err(SetupError::Browser)
        }
        result => result.map(drop),
    }
}
