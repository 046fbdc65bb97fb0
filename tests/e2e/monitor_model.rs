//! A monitor against a model of its site. Whatever the site, the source file and SIGKILL do, each real event that has
//! been read is in exactly one message, and a quiet site sends none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use serde_json::Value;
use testkit::{Gate, Hit, Reply, Site, eventually};

use crate::sandbox::Sandbox;

const STEPS: usize = 40;
const PAGE_SIZE: usize = 4;
const FEEDS: [&str; 2] = ["a", "b"];
/// Pairs of source file fragments that can be swapped without changing any item or value.
const EDITS: [[&str; 2]; 6] = [
    ["items = 'li'", "items = 'ul > li'"],
    ["select = 'b'", "select = 'a + b'"],
    ["a[rel=next]", "nav a"],
    ["key = 'url'", "key = 'id'"],
    ["/a?sort=new", "/a?sort=date"],
    ["ignore = '.ad'", "ignore = '.promo'"],
];

#[derive(Clone, Default)]
struct Shop {
    /// The ids in each feed, newest first.
    feeds: [Vec<u64>; 2],
    prices: BTreeMap<u64, u64>,
    /// An item whose price is not a number.
    invalid: Option<u64>,
    /// The feed and page number that answer 500, if any.
    failing: Option<(usize, usize)>,
    /// The next request for this feed and page is held until the gate opens.
    held: Option<(usize, usize, Gate)>,
}

impl Shop {
    fn answer(&mut self, hit: &Hit) -> Reply {
        let feed = usize::from(hit.path.starts_with("/b"));
        let number = hit.path.split_once("page=").map_or(0, |(_, number)| number.parse::<usize>().unwrap() - 1);
        let pages: Vec<_> = self.feeds[feed].chunks(PAGE_SIZE).collect();
        let item = |id: &u64| {
            let price = if self.invalid == Some(*id) { "Ask".into() } else { self.prices[id].to_string() };
            format!("<li id={id}><h2>Item {id}</h2><a href=/item/{id}>See</a><b>{price}</b></li>")
        };
        let ending = if number + 1 < pages.len() {
            format!("<nav><a rel=next href='?page={}'>Next</a></nav>", number + 2)
        } else {
            "<p class=end>That is all</p>".into()
        };
        let reply = match pages.get(number).filter(|_| self.failing != Some((feed, number))) {
            Some(ids) => Reply::html(format!("<ul>{}</ul>{ending}", ids.iter().map(item).collect::<String>())),
            None => Reply::status(500),
        };
        match self.held.take_if(|held| (held.0, held.1) == (feed, number)) {
            Some((.., gate)) => reply.once(&gate),
            None => reply,
        }
    }

    fn is_fully_readable(&self, feed: usize) -> bool {
        self.failing.is_none_or(|(failing, page)| failing != feed || page * PAGE_SIZE >= self.feeds[feed].len())
    }

    /// The valid items that a cycle can reach.
    fn readable(&self) -> impl Iterator<Item = u64> {
        let reach = |feed| {
            self.failing.filter(|(failing, _)| *failing == feed).map_or(usize::MAX, |(_, page)| page * PAGE_SIZE)
        };
        (0..2)
            .flat_map(move |feed| self.feeds[feed].iter().take(reach(feed)))
            .copied()
            .filter(|&id| self.invalid != Some(id))
    }

    fn lists(&self, id: u64) -> bool {
        self.feeds.iter().any(|feed| feed.contains(&id))
    }

    /// Inserts an item at a random position in its feed. Its id decides which feed that is.
    fn add_item(&mut self, id: u64, rng: &mut Rng) {
        let feed = &mut self.feeds[usize::from(id % 2 == 1)];
        feed.insert(rng.usize(..=feed.len()), id);
        self.prices.entry(id).or_insert(100);
    }

    fn change(&mut self, rng: &mut Rng) {
        let feed = rng.usize(..2);
        let some = rng.u64(..self.prices.len() as u64);
        match rng.u8(..8) {
            0 | 1 => self.add_item(self.prices.len() as u64, rng),
            2 | 3 if self.feeds[feed].len() > 2 => drop(self.feeds[feed].remove(rng.usize(..2))),
            4 if !self.lists(some) => self.add_item(some, rng),
            4 | 5 => *self.prices.entry(some).or_default() += 1,
            6 => self.invalid = self.invalid.xor(Some(some)),
            _ => self.failing = self.failing.xor(Some((feed, rng.usize(..3)))),
        }
    }
}

/// What the user has been told.
#[derive(Default)]
struct Inbox {
    prices: BTreeMap<u64, u64>,
    removed: BTreeSet<u64>,
    /// For each item, how many cycles have read its whole feed without it since it was last read.
    misses: BTreeMap<u64, u32>,
    message_ids: BTreeSet<String>,
}

impl Inbox {
    /// Asserts that each event in a message is real and not yet announced. Returns whether the message is new.
    fn read(&mut self, message: &Value, shop: &Shop) -> bool {
        if !self.message_ids.insert(message["id"].to_string()) {
            return false;
        }
        for event in ["new", "returned", "changed", "removed"] {
            for item in message[event].as_array().unwrap() {
                let id = item["id"].as_u64().unwrap();
                let price = item["price"].as_u64().unwrap();
                let before = self.prices.insert(id, price);
                let is_real = match event {
                    "new" => before.is_none(),
                    "returned" => self.removed.remove(&id),
                    "changed" => before != Some(price) && item["_changes"]["price"]["old"].as_u64() == before,
                    _ => !shop.lists(id) && self.removed.insert(id),
                };
                assert!(is_real, "{event} {item}");
            }
        }
        true
    }

    /// Asserts that every change which a cycle could read has been announced.
    fn assert_up_to_date(&mut self, shop: &Shop) {
        for id in shop.readable() {
            assert_eq!(self.prices.get(&id), Some(&shop.prices[&id]), "{id} is lost");
            assert!(!self.removed.contains(&id), "{id} is lost");
        }
        for &id in self.prices.keys() {
            let misses = self.misses.entry(id).or_default();
            *misses =
                if shop.lists(id) { 0 } else { *misses + u32::from(shop.is_fully_readable(usize::from(id % 2 == 1))) };
            assert!(*misses < 2 || self.removed.contains(&id), "the removal of {id} is lost");
        }
    }
}

fn source(site: &Site, hook: &Site) -> String {
    format!(
        "start = ['{}?sort=new', '{}']\nretry.backoff = []\nfetch.robots = false\nverify.max_drop = '100%'\n\
         watch.on = ['new', 'returned', 'changed', 'removed']\n\
         [[page]]\nitems = 'li'\nignore = '.ad'\nnext = 'a[rel=next]'\nlast = '.end'\nkey = 'url'\nfields.title = 'h2'\n\
         fields.id = {{ select = '@id', type = 'integer' }}\nfields.url = {{ select = 'a@href', type = 'url' }}\n\
         fields.price = {{ select = 'b', type = 'integer' }}\n[[notify]]\nwebhook = '{}'",
        site.url(format!("/{}", FEEDS[0])),
        site.url(format!("/{}", FEEDS[1])),
        hook.url("/")
    )
}

fn run(sandbox: &Sandbox, seed: u64) {
    let seed = std::env::var("HOLDFAST_TEST_SEED").map_or(seed, |offset| seed + offset.parse::<u64>().unwrap());
    let mut rng = Rng::with_seed(seed);
    let state = Arc::new(Mutex::new(Shop::default()));
    let shared = state.clone();
    let site = Site::new(move |hit| shared.lock().unwrap().answer(hit));
    let hook = Site::new(|_| Reply::status(200));
    let mut shop = Shop::default();
    for id in 0..16 {
        shop.add_item(id, &mut rng);
    }
    let mut inbox = Inbox { prices: shop.prices.clone(), ..Inbox::default() };
    sandbox.write("s.toml", source(&site, &hook));

    let mut quiet_steps = 0;
    let steps = sandbox.scaled(STEPS);
    for step in 0..steps {
        let is_ending = step + 4 >= steps;
        let changes = if step == 0 || is_ending { 0 } else { rng.usize(..4) };
        for _ in 0..changes {
            shop.change(&mut rng);
        }
        if is_ending {
            shop.failing = None;
            shop.invalid = None;
        }
        *state.lock().unwrap() = shop.clone();
        if step > 0 && rng.u8(..5) == 0 {
            kill_a_cycle(sandbox, &state, &mut rng);
        }
        if step > 0 && rng.u8(..4) == 0 {
            let [one, other] = *rng.choice(&EDITS).unwrap();
            let text = sandbox.read("s.toml");
            sandbox
                .write("s.toml", if text.contains(one) { text.replace(one, other) } else { text.replace(other, one) });
        }
        let cycle = sandbox.run("holdfast watch s.toml --once");
        println!("seed {seed}, step {step}: {:?} {:?} {:?}\n{}", shop.feeds, shop.failing, shop.invalid, cycle.stderr);
        let is_sound = shop.readable().count() == shop.feeds.iter().flatten().count();
        cycle.exits(if is_sound { 0 } else { 3 });

        let messages = hook.hits().into_iter().map(|hit| serde_json::from_str(hit.message().1).unwrap());
        let new_messages = messages.filter(|message| inbox.read(message, &shop)).count();
        inbox.assert_up_to_date(&shop);
        quiet_steps = if changes == 0 && is_sound { quiet_steps + 1 } else { 0 };
        assert!(quiet_steps < 3 || new_messages == 0, "a quiet site has sent a message");
    }
}

/// Starts a cycle, and kills it while it waits for the first or second page of a feed.
fn kill_a_cycle(sandbox: &Sandbox, state: &Mutex<Shop>, rng: &mut Rng) {
    let gate = Gate::default();
    let feed = rng.usize(..2);
    let has_second = {
        let shop = state.lock().unwrap();
        shop.feeds[feed].len() > PAGE_SIZE && shop.failing != Some((feed, 0))
    };
    state.lock().unwrap().held = Some((feed, has_second.into(), gate.clone()));
    let watch = sandbox.start("holdfast watch s.toml --once");
    eventually("the page is asked for", || state.lock().unwrap().held.is_none().then_some(()));
    watch.kill();
    gate.open();
}

#[test]
fn on_sqlite() {
    for seed in 1..3 {
        run(&Sandbox::on_sqlite(), seed);
    }
}

#[test]
fn on_postgres() {
    run(&Sandbox::on_postgres(), 4);
}
