//! Doing a rule's `actions` on a page, clicking its `next`, and scrolling it.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::collector::Movement;
use super::error::RenderError;
use super::input;
use super::page::{Page, Stopwatch};
use super::scrolling::{ScrollState, ScrollStep, Scrolling};
use crate::fetch::browser::interface::{AutoScroll, Network};
use crate::model::failure::{Evidence, Failure, Reason};
use crate::model::units::duration;
use crate::source::{Action, Selector, Step, expand};

/// How long a page may take to react, when it has no request in flight.
const REACTION_TIME: Duration = Duration::from_secs(3);
/// How long a virtual list may take to draw what has been scrolled into view.
const REDRAW_TIME: Duration = Duration::from_millis(300);
/// The same, where the view shows the empty room that such a list keeps for its rows.
const SLOW_REDRAW_TIME: Duration = Duration::from_secs(2);
/// The limits on a `repeat` or a `scroll`: a number of clicks, and so many times the timeout.
const MAX_CLICKS: u32 = 1000;
const TIMEOUTS_PER_STEP: u32 = 10;

/// How a step has ended.
enum Outcome {
    Done,
    /// It could not be done, for this reason.
    Impossible(String),
    /// It was begun and could not be finished, for this reason. Even an optional step fails then.
    Stuck(String),
    /// More was still coming at this limit.
    LimitReached(String),
}

/// Where a control can be clicked, as page.js reports it.
#[derive(Deserialize)]
#[serde(untagged)]
enum Location {
    At {
        x: f64,
        y: f64,
    },
    Unusable {
        problem: String,
        /// Whether it is shown and enabled, so that something else is in the way.
        #[serde(rename = "isThere")]
        is_there: bool,
    },
}

/// The result of scrolling once, as page.js reports it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scrolled {
    has_moved: bool,
    below: Below,
    /// Whether it says below its last item that it is loading.
    says_loading: bool,
}

/// What is in view below the last item.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Below {
    /// Nothing, or only the end of the page.
    End,
    /// The start of much more.
    LongPage,
    /// Room for more rows, with nothing in it.
    EmptyRoom,
}

/// What a field needs in order to take a text, as page.js reports it.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum FieldNeed {
    Input(InputKind),
    Problem(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum InputKind {
    Keys,
    Click,
    None,
}

impl<N: Network> Page<'_, N> {
    /// Does the actions in order. Gives a description of the first that reached its limit, if any did.
    pub async fn act(&mut self, actions: &[Action]) -> Result<Option<String>, RenderError> {
        let mut cut = None;
        for (number, Action { step, is_optional }) in (1..).zip(actions) {
            let wait = if *is_optional { REACTION_TIME.min(self.request.time) } else { self.request.time };
            let name = format!("step {number} ({step})");
            match self.take_step(step, wait).await? {
                Outcome::Impossible(why) if !is_optional => return Err(self.failure(&name, &why).await),
                Outcome::LimitReached(limit) if cut.is_none() => {
                    cut = Some(format!("{name} was still getting more {limit}"));
                }
                Outcome::Stuck(why) => return Err(self.failure(&name, &why).await),
                Outcome::Done | Outcome::Impossible(_) | Outcome::LimitReached(_) => {}
            }
        }
        Ok(cut)
    }

    /// Clicks a listing's `next`, and waits for the page that it leads to.
    pub async fn click_next(&mut self, next: &Selector) -> Result<(), RenderError> {
        self.network.begin_collecting();
        let before = self.collect(Movement::Click).await?;
        if let Outcome::Impossible(why) = self.click(next, self.request.time).await? {
            return Err(self.failure(&format!("next (click {next})"), &why).await);
        }
        self.wait_for_more(before).await?;
        self.collector.forget_departed();
        Ok(())
    }

    /// Scrolls a listing in case it loads more. One that never ends fails.
    pub async fn scroll_automatically(&mut self, AutoScroll { has_next }: AutoScroll) -> Result<(), RenderError> {
        if self.scroll(Scrolling::automatic(self.request.time, has_next)).await? == ScrollState::OutOfTime {
            let why = "it was still loading items as it was scrolled; unless the list is endless, give its rule \
                       `actions = [{ scroll = \"end\" }]`, which has more time, or raise --timeout";
            return Err(Failure::new(Reason::CheckFailed, why).into());
        }
        Ok(())
    }

    /// Takes one step. Its element is waited for as long as `wait`.
    async fn take_step(&mut self, step: &Step, wait: Duration) -> Result<Outcome, RenderError> {
        let outcome = match step {
            Step::Click(target) => self.click(target, wait).await?,
            Step::Fill { target, text } => self.fill(target, text, wait).await?,
            Step::Press(key) => {
                self.begin_input();
                input::press(self.tab, *key).await?;
                Outcome::Done
            }
            Step::WaitFor(target) => return self.wait_for(target, wait).await,
            Step::RepeatClick(target) => return self.click_repeatedly(target, wait).await,
            Step::ScrollToEnd => {
                let limit = TIMEOUTS_PER_STEP * self.request.time;
                return Ok(match self.scroll(Scrolling::on_request(self.request.time, limit, REACTION_TIME)).await? {
                    ScrollState::OutOfTime => out_of_time(limit),
                    ScrollState::Going | ScrollState::Ended => Outcome::Done,
                });
            }
        };
        if matches!(outcome, Outcome::Done) {
            self.wait_until_ready(&[]).await?;
        }
        Ok(outcome)
    }

    fn begin_input(&self) {
        let mut requests = self.requests.lock();
        requests.begin_step();
        requests.may_navigate = true;
    }

    /// Waits until a control can be clicked, for as long as `wait`.
    async fn locate(&self, target: &Selector, wait: Duration) -> Result<Location, RenderError> {
        let mut stopwatch = Stopwatch::start();
        loop {
            self.find(target).await?;
            let location = self.tab.run("locate", json!([])).await?;
            if matches!(location, Location::At { .. }) || stopwatch.elapsed() >= wait || self.network.has_errors() {
                return Ok(location);
            }
            stopwatch.wait_for_next_poll().await;
        }
    }

    async fn click(&self, target: &Selector, wait: Duration) -> Result<Outcome, RenderError> {
        match self.locate(target, wait).await? {
            Location::At { x, y } => self.click_at(x, y).await?,
            Location::Unusable { problem, .. } => return Ok(Outcome::Impossible(problem)),
        }
        Ok(Outcome::Done)
    }

    async fn click_at(&self, x: f64, y: f64) -> Result<(), RenderError> {
        self.begin_input();
        Ok(input::click(self.tab, x, y).await?)
    }

    async fn fill(&self, target: &Selector, template: &str, wait: Duration) -> Result<Outcome, RenderError> {
        let text = expand(template).map_err(|error| Failure::new(Reason::CheckFailed, error.to_string()))?;
        let (x, y) = match self.locate(target, wait).await? {
            Location::At { x, y } => (x, y),
            Location::Unusable { problem, .. } => return Ok(Outcome::Impossible(problem)),
        };
        self.begin_input();
        let is_secret = text != template;
        match self.tab.run("prepareField", json!([text, is_secret])).await? {
            FieldNeed::Problem(problem) => return Ok(Outcome::Impossible(problem)),
            FieldNeed::Input(InputKind::None) => {}
            FieldNeed::Input(InputKind::Click) => input::click(self.tab, x, y).await?,
            FieldNeed::Input(InputKind::Keys) => {
                input::click(self.tab, x, y).await?;
                input::type_text(self.tab, &text).await?;
            }
        }
        Ok(Outcome::Done)
    }

    async fn wait_for(&self, target: &Selector, wait: Duration) -> Result<Outcome, RenderError> {
        let mut stopwatch = Stopwatch::start();
        while self.find(target).await? == 0 {
            if stopwatch.elapsed() >= wait || self.network.has_errors() {
                return Ok(Outcome::Impossible(format!("it did not appear within {}", duration(wait))));
            }
            stopwatch.wait_for_next_poll().await;
        }
        self.wait_until_ready(&[target]).await?;
        Ok(Outcome::Done)
    }

    async fn click_repeatedly(&mut self, target: &Selector, mut wait: Duration) -> Result<Outcome, RenderError> {
        self.network.begin_collecting();
        let limit = TIMEOUTS_PER_STEP * self.request.time;
        let stopwatch = Stopwatch::start();
        let mut amount = self.collect(Movement::Click).await?;
        for clicks in 0.. {
            let round = Stopwatch::start();
            match self.locate(target, wait).await? {
                Location::Unusable { is_there: false, .. } if clicks > 0 => break,
                Location::Unusable { problem, .. } if clicks > 0 => return Ok(Outcome::Stuck(problem)),
                Location::Unusable { problem, .. } => return Ok(Outcome::Impossible(problem)),
                Location::At { .. } if clicks == MAX_CLICKS => {
                    return Ok(Outcome::LimitReached(format!("after {MAX_CLICKS} clicks")));
                }
                Location::At { .. } if stopwatch.elapsed() >= limit => return Ok(out_of_time(limit)),
                Location::At { x, y } => {
                    // Scrolling to the control may have brought other items.
                    amount = amount.max(self.collect(Movement::Scroll).await?);
                    self.click_at(x, y).await?;
                }
            }
            let Some(more) = self.wait_for_more(amount).await? else { break };
            amount = more;
            wait = REACTION_TIME;
            tokio::time::sleep(self.request.delay.saturating_sub(round.elapsed())).await;
        }
        self.collect(Movement::Click).await?;
        Ok(Outcome::Done)
    }

    /// Waits until the page has shown more than `before` and has stopped changing. Gives `None` if nothing comes.
    async fn wait_for_more(&mut self, before: usize) -> Result<Option<usize>, RenderError> {
        let earlier_requests = self.requests.lock().before_step;
        let mut stopwatch = Stopwatch::start();
        let mut loading_at = Duration::ZERO;
        let mut changes = None;
        loop {
            stopwatch.wait_for_next_poll().await;
            let state = self.look().await?;
            let now = stopwatch.elapsed();
            let is_loading = self.is_loading_after(earlier_requests) || !state.is_parsed;
            if is_loading {
                loading_at = now;
            }
            let is_still = changes.replace(state.changes) == Some(state.changes) && !is_loading;
            let is_over = now >= loading_at + REACTION_TIME || now >= self.request.time + REACTION_TIME;
            if is_still || is_over {
                let amount = self.collect(Movement::Click).await?;
                if amount > before {
                    return Ok(Some(amount));
                }
            }
            if is_over {
                return Ok(None);
            }
        }
    }

    async fn scroll(&mut self, mut scrolling: Scrolling) -> Result<ScrollState, RenderError> {
        self.network.begin_collecting();
        let earlier_requests = self.requests.lock().started;
        let mut stopwatch = Stopwatch::start();
        let mut amount = self.collect(Movement::Scroll).await?;
        let mut grown_at = Duration::ZERO;
        loop {
            let Scrolled { has_moved, below, says_loading } = self.tab.run("scrollDown", json!([])).await?;
            let is_virtual = !self.collector.departed.is_empty();
            // Some pages keep the notice or the room for ever, so neither is believed for long.
            let is_fresh = stopwatch.elapsed() < grown_at + REACTION_TIME;
            let is_loading = self.is_loading_after(earlier_requests) || says_loading && is_fresh;
            let redraw_time = match below {
                Below::EmptyRoom if is_fresh => SLOW_REDRAW_TIME,
                Below::EmptyRoom | Below::LongPage => REDRAW_TIME,
                Below::End => Duration::ZERO,
            };
            let step = ScrollStep { has_moved, amount, is_loading, is_virtual };
            match scrolling.advance(step, stopwatch.elapsed()) {
                ScrollState::Going => {}
                state => return Ok(state),
            }
            let scrolled_at = stopwatch.elapsed();
            let before = amount;
            // Going on before the items in view are there could scroll past them.
            loop {
                stopwatch.wait_for_next_poll().await;
                let waited = stopwatch.elapsed().saturating_sub(scrolled_at);
                let may_get_rows = is_virtual || !redraw_time.is_zero();
                if may_get_rows && self.is_loading_after(earlier_requests) && waited < self.request.time / 3 {
                    continue;
                }
                amount = self.collect(Movement::Scroll).await?;
                if amount > before || waited >= redraw_time {
                    break;
                }
            }
            if amount > before {
                grown_at = stopwatch.elapsed();
                self.requests.lock().begin_step();
            }
        }
    }

    /// The failure of a step, with the page and a screenshot as evidence.
    async fn failure(&self, step: &str, why: &str) -> RenderError {
        let evidence = async {
            let body = self.snapshot().await?.into_bytes();
            let screenshot = self.tab.screenshot().await?;
            Ok(Evidence { url: self.request.url.to_string(), rule: None, body, is_cut: false, screenshot })
        };
        match evidence.await {
            Ok(evidence) => {
                let failure = Failure::new(Reason::CheckFailed, why);
                Failure { fault: Some(step.into()), evidence: Some(evidence.into()), ..failure }.into()
            }
            Err(error) => error,
        }
    }
}

fn out_of_time(limit: Duration) -> Outcome {
    Outcome::LimitReached(format!("after {}, which is {TIMEOUTS_PER_STEP} times the timeout", duration(limit)))
}
