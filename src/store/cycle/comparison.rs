//! Comparing a verified cycle with its baseline, moving that, and posting the news.

use std::collections::{BTreeMap, BTreeSet};

use super::items::{self, BATCH, StoredSighting};
use super::survey::FeedSurvey;
use super::{KnownFeed, Memory, Survey, rekey};
use crate::model::cycle::{Cycle, FeedStatus, Notice};
use crate::model::diff::{Absence, Change, Event, Item, Repairs, Stamp};
use crate::model::units::counted;
use crate::model::url::Fingerprint;
use crate::store::ledger::Job;
use crate::store::sql::Tx;
use crate::store::value::{Row, values};
use crate::store::{Cause, Result, outbox};

/// So many changes are made into messages at a time.
const MOST_NEWS: usize = 2000;

struct Comparison<'a> {
    job: &'a Job,
    survey: &'a Survey,
    cycle: &'a mut Cycle,
    /// The feeds whose items are taken in without a word, since there is nothing to compare them with.
    adopted: BTreeSet<u16>,
    /// The feeds in which a known item was met.
    continued: BTreeSet<u16>,
    repairs: Repairs,
    /// An edit of the source explains whatever is absent.
    is_edited: bool,
    /// Some items may have been on the pages, and not been read.
    has_unread_items: bool,
    news: Vec<Change>,
}

pub fn run(tx: &mut Tx<'_>, job: &Job, survey: &Survey, memory: &mut Memory, cycle: &mut Cycle) -> Result<(), Cause> {
    let (source, keying) = (&*job.source, job.source.keying());
    let has_more_invalid = memory.baseline.is_some() && job.tally.invalid > memory.invalid;
    let mut comparison = Comparison {
        job,
        survey,
        cycle,
        adopted: survey
            .feeds
            .iter()
            .filter(|(_, feed)| !memory.feeds.contains_key(&feed.feed.id))
            .map(|(&at, _)| at)
            .collect(),
        continued: BTreeSet::new(),
        repairs: Repairs::new(),
        is_edited: memory.reach != source.reach(),
        has_unread_items: survey.is_cut || has_more_invalid,
        news: Vec::new(),
    };
    if let Some(baseline) = memory.baseline {
        let baseline = Job::load(tx, baseline)?;
        comparison.allow_for_edits(tx, &baseline)?;
    }
    if comparison.has_unread_items && comparison.is_on(Event::Removed) && !source.is_window() {
        let why = if survey.is_cut { "a limit kept it from some pages" } else { "more items are invalid than before" };
        comparison.cycle.notes.push(format!("this cycle reports no removals, since {why}"));
    }
    items::for_sightings(tx, job.id, |tx, batch| comparison.meet(tx, batch))?;
    let sql =
        "SELECT id, key, item, met_by FROM items WHERE source = $1 AND is_open = 1 AND id > $2 ORDER BY id LIMIT $3";
    let unmet = |row: &mut Row| Ok((row.take()?, row.take::<String>()?, job.id != row.take()?));
    tx.in_batches(sql, job.name.as_str().into(), BATCH, unmet, |tx, batch| {
        let unmet = batch
            .into_iter()
            .filter(|&(.., is_unmet)| is_unmet)
            .map(|(key, item, _)| Ok((key, serde_json::from_str(&item)?)));
        comparison.miss(tx, unmet.collect::<Result<_, Cause>>()?)
    })?;
    comparison.post(tx)?;
    comparison.post_gaps(tx)?;

    let feeds = survey.feeds.values().filter_map(|FeedSurvey { feed, items, status, .. }| match status {
        FeedStatus::Failed => Some((feed.id, *memory.feeds.get(&feed.id)?)),
        _ => Some((feed.id, KnownFeed { keying, items: *items })),
    });
    let (feeds, invalid) =
        (feeds.collect(), if has_more_invalid && !job.accepts_drop { memory.invalid } else { job.tally.invalid });
    *memory = Memory { baseline: Some(job.id), trouble: memory.trouble, reach: source.reach(), feeds, invalid };
    Ok(())
}

impl Comparison<'_> {
    fn is_on(&self, event: Event) -> bool {
        self.job.source.watch.as_ref().is_some_and(|watch| watch.on.contains(&event))
    }

    fn feed(&self, id: Stamp) -> Option<&FeedSurvey> {
        self.survey.feeds.values().find(|feed| feed.feed.id == id)
    }

    fn is_read(&self, position: u16) -> bool {
        self.survey.feeds.get(&position).is_some_and(|feed| feed.status != FeedStatus::Failed)
    }

    /// Whether an edit has changed what keys and fields hold is judged by the items, since most edits are repairs.
    fn allow_for_edits(&mut self, tx: &mut Tx<'_>, baseline: &Job) -> Result<(), Cause> {
        let (job, survey, keying) = (self.job, self.survey, self.job.source.keying());
        let known = |feed: &FeedSurvey| survey.memory.feeds.get(&feed.feed.id).filter(|known| known.keying != keying);
        if baseline.source.rules == job.source.rules && survey.feeds.values().all(|feed| known(feed).is_none()) {
            return Ok(());
        } else if baseline.source.keying() != keying {
            self.is_edited |= rekey::rekey(tx, job, &baseline.source)?;
        }
        let (mut recognised, mut votes) = (BTreeMap::<u16, u64>::new(), BTreeMap::<String, i64>::new());
        items::for_sightings(tx, job.id, |tx, batch| {
            let items = items::load(tx, batch.iter().map(|found| found.key))?;
            for (found, item) in batch.into_iter().zip(items) {
                let Some(old) = item.as_ref().and_then(Item::latest) else { continue };
                *recognised.entry(found.feed).or_default() += 1;
                for (field, agrees) in found.sighting.into_version(&job.source, None).agreement(old) {
                    *votes.entry(field.clone()).or_default() += if agrees { 1 } else { -2 };
                }
            }
            Ok(())
        })?;
        self.repairs = votes.into_iter().filter(|&(_, votes)| votes >= 0).map(|(field, _)| field).collect();
        for (position, feed) in survey.feeds.iter().filter(|(_, feed)| feed.status != FeedStatus::Failed) {
            let recognised = recognised.get(position).copied().unwrap_or(0);
            if known(feed).is_some_and(|known| recognised * 2 < known.items.min(feed.items)) {
                let (name, items) = (&feed.feed.name, counted(feed.items - recognised, "item"));
                self.cycle.notes.push(format!(
                    "the keys in the feed `{name}` have been edited, so {items} joined the baseline unannounced"
                ));
                self.adopted.insert(*position);
                self.is_edited = true;
            }
        }
        Ok(())
    }

    fn meet(&mut self, tx: &mut Tx<'_>, mut batch: Vec<StoredSighting>) -> Result<(), Cause> {
        let (job, now) = (self.job, tx.now);
        batch.retain(|found| self.is_read(found.feed));
        let keys = || batch.iter().map(|found| found.key);
        let (all_feeds, items) = (items::feeds_of(tx, job.id, keys())?, items::load(tx, keys())?);
        let wanted = batch.iter().filter_map(|found| Some(values![job.id, found.sighting.detail?]));
        let mut details = tx.each("SELECT fields FROM details WHERE job_id = $1 AND key = $2", wanted)?.into_iter();
        let mut rows = Vec::new();
        for ((found, mut feeds), item) in batch.into_iter().zip(all_feeds).zip(items) {
            let detail =
                found.sighting.detail.and_then(|_| details.next()).map(|found| found.read(Row::json)).transpose()?;
            feeds.retain(|&feed| self.is_read(feed));
            if feeds.first() != Some(&found.feed) {
                continue;
            }
            self.continued.extend(feeds.iter().filter(|_| item.is_some()));
            let (mut item, is_old) = (
                item.unwrap_or_default(),
                found.sighting.is_old || feeds.iter().all(|feed| self.adopted.contains(feed)),
            );
            // The first feed that lists an item speaks for it, also while that cannot be read.
            let outranks = |id: &Stamp| {
                self.feed(*id).is_some_and(|feed| feed.status == FeedStatus::Failed && feed.feed.position < found.feed)
            };
            if !item.feeds.iter().any(outranks) || item.is_held() {
                let version = found.sighting.into_version(&job.source, detail.and_then(|mut found| found.pop()));
                // Another feed may word the same item otherwise.
                let is_handed_over = self.speaker(&item) != self.survey.feeds.get(&found.feed).map(|feed| feed.feed.id);
                let change = item.meet(version, is_old, &self.repairs);
                self.tell(change.filter(|change| change.event == Event::New || !is_handed_over));
            }
            item.feeds.retain(|&id| self.feed(id).is_some_and(|feed| feed.status != FeedStatus::Ok));
            item.feeds
                .extend(feeds.iter().filter_map(|position| self.survey.feeds.get(position)).map(|feed| feed.feed.id));
            self.cycle.held += u64::from(item.is_held());
            rows.push(values![found.key, job.name.as_str(), serde_json::to_string(&item)?, job.id, now]);
        }
        tx.each(
            "INSERT INTO items (key, source, item, is_open, met_by, first_seen, last_seen) VALUES ($1, $2, $3, 1, $4, $5, $5)
             ON CONFLICT (key) DO UPDATE SET item = $3, is_open = 1, met_by = $4, last_seen = $5",
            rows,
        )?;
        if self.news.len() >= MOST_NEWS { self.post(tx) } else { Ok(()) }
    }

    /// The feed that the item's values have come from.
    fn speaker(&self, item: &Item) -> Option<Stamp> {
        self.survey.feeds.values().map(|feed| feed.feed.id).find(|id| item.feeds.contains(id))
    }

    fn miss(&mut self, tx: &mut Tx<'_>, unmet: Vec<(Fingerprint, Item)>) -> Result<(), Cause> {
        let (in_failed_feeds, mut rows) =
            (items::feeds_of(tx, self.job.id, unmet.iter().map(|(key, _)| *key))?, Vec::new());
        for ((key, mut item), in_failed_feeds) in unmet.into_iter().zip(in_failed_feeds) {
            let change = item.miss(if in_failed_feeds.is_empty() { self.absence(&item) } else { Absence::Unproven });
            self.tell(change);
            self.cycle.held += u64::from(item.is_held());
            rows.push(values![key, serde_json::to_string(&item)?, item.is_open()]);
        }
        tx.each("UPDATE items SET item = $2, is_open = $3 WHERE key = $1", rows)?;
        if self.news.len() >= MOST_NEWS { self.post(tx) } else { Ok(()) }
    }

    fn absence(&self, item: &Item) -> Absence {
        let feeds: Vec<_> = item.feeds.iter().filter_map(|&id| self.feed(id)).collect();
        if feeds.iter().any(|feed| feed.status != FeedStatus::Ok) {
            Absence::Unproven
        } else if feeds.is_empty() || self.is_edited || self.job.source.is_window() {
            Absence::Expected
        } else if self.has_unread_items {
            Absence::Unproven
        } else if feeds.iter().any(|feed| feed.is_paged) {
            Absence::Likely
        } else {
            Absence::Certain
        }
    }

    fn tell(&mut self, change: Option<Change>) {
        let Some(change) = change else { return };
        *match change.event {
            Event::New => &mut self.cycle.new,
            Event::Changed => &mut self.cycle.changed,
            Event::Removed => &mut self.cycle.removed,
        } += 1;
        self.news.extend(self.is_on(change.event).then_some(change));
    }

    fn post(&mut self, tx: &mut Tx<'_>) -> Result<(), Cause> {
        let news = std::mem::take(&mut self.news);
        let author = self.job.author(tx.now);
        let drafts = author.digests(&news, &[]);
        self.cycle.notes.extend(drafts.iter().find_map(|draft| draft.fault.clone()));
        outbox::post(tx, author, &drafts)
    }

    fn post_gaps(&mut self, tx: &mut Tx<'_>) -> Result<(), Cause> {
        for (position, FeedSurvey { feed, items, .. }) in
            self.survey.feeds.iter().filter(|_| self.job.source.is_window())
        {
            let had_items = self.survey.memory.feeds.get(&feed.id).is_some_and(|known| known.items > 0);
            if had_items
                && *items > 0
                && self.is_read(*position)
                && !self.adopted.contains(position)
                && !self.continued.contains(position)
            {
                self.cycle.notes.push(format!("no item in the feed `{}` was known, so there may be a gap", feed.name));
                let author = self.job.author(tx.now);
                outbox::post(tx, author, &author.notices(&Notice::Gap { feed: feed.name.clone() }))?;
            }
        }
        Ok(())
    }
}
