//! Deciding what kind of page it is, and putting its rule together.

use super::example::{self, Example};
use super::lists::{self, List};
use super::proposal::Proposal;
use super::selectors::Generated;
use super::{checks, fields, json, pager, table};
use crate::extract::{Node, Position, Probe, SamplePage};
use crate::model::text::clip;
use crate::model::units::counted;
use crate::parse::dom;
use crate::parse::main_content::MainContent;
use crate::parse::page::Document;
use crate::parse::tree::NodeRef;
use crate::source::{Field, Format, Next, Preset, Rule, Selector, Source, feed_fields};

/// The least score of a list that is worth proposing, and of one that is plainly what its page is for.
const MIN_SCORE: f64 = 1.0;
const PLAIN_SCORE: f64 = 40.0;
const MAX_LISTS_TRIED: usize = 12;
const MAX_RUNNERS_UP: usize = 3;
/// The least prose, in letters, of a page that is proposed as an article.
const MIN_ARTICLE: i64 = 600;

/// One page, and what has been proposed for it so far.
struct Proposer<'a> {
    page: &'a SamplePage,
    source: &'a Source,
    examples: &'a [Example],
    proposal: Proposal,
}

/// Proposes a rule. It fails if the page cannot be parsed, or does not show one of the examples.
pub fn propose(page: &SamplePage, source: &Source, examples: &[Example]) -> Result<Proposal, String> {
    let mut proposer = Proposer { page, source, examples, proposal: Proposal::default() };
    let feed = Rule { format: Format::Feed, fields: feed_fields(), key: vec!["id".into()], ..Rule::default() };
    if !page.try_rule(source, &feed).records.is_empty() && proposer.adopt(feed) {
        if !examples.is_empty() {
            return Err("it is a feed, whose fields are known; leave out --example".into());
        }
        return Ok(proposer.proposal);
    }
    if page.probe(source, &Rule { format: Format::Json, ..Rule::default() }).is_ok() {
        if !proposer.try_json(Format::Json) && !examples.is_empty() {
            return Err("no item in its JSON has all the values of --example".into());
        }
    } else {
        let rule = Rule::default();
        let probe = page.probe(source, &rule).map_err(|failure| failure.detail)?;
        proposer.try_html(&probe)?;
        proposer.add_tips(&probe);
    }
    proposer.proposal.warn_of_paging(page);
    Ok(proposer.proposal)
}

impl Proposer<'_> {
    fn adopt(&mut self, rule: Rule) -> bool {
        self.proposal.adopt(rule, self.page, self.source)
    }

    fn try_html(&mut self, probe: &Probe<'_>) -> Result<(), String> {
        let Some(root) = probe.root() else { return Ok(()) };
        if !self.examples.is_empty() {
            return match example::in_html(probe, self.examples) {
                Ok((mut rule, items)) => {
                    let link = fields::propose(probe, &items).into_iter().find(|field| field.name == "url");
                    rule.fields.extend(link.filter(|_| self.examples.iter().all(|it| it.name != "url")));
                    let is_adopted = self.adopt_listing(rule, probe, &items);
                    if is_adopted {
                        Ok(())
                    } else {
                        Err("no rule for the examples holds for all its items; try other values".into())
                    }
                }
                Err(_) if self.try_scripts(root) => Ok(()),
                Err(Example { name, value }) => Err(format!(
                    "it does not show \"{}\", the example for `{name}`; copy the value from the page, or if a script \
                     writes it, add --browser",
                    clip(value, 100)
                )),
            };
        }
        let mut lists = lists::find(root);
        lists.retain(|list| list.score >= MIN_SCORE);
        let kind = probe.declared_kind();
        let content = MainContent::find(root).filter(|content| content.prose >= MIN_ARTICLE);
        let is_paged = || {
            pager::find(probe, &[], self.source, Generated::Never)
                .is_some_and(|(_, url)| url.is_some_and(|url| Position::of(url.as_url()).is_some()))
        };
        let is_an_article = content.is_some_and(|content| is_an_article(&content, lists.first(), kind) && !is_paged());
        let preset = if is_an_article && kind != Some(Preset::Product) {
            Some(Preset::Article)
        } else {
            kind.filter(|kind| *kind == Preset::Product)
        };
        let whole =
            |preset: Preset| Rule { extract: Some(preset), fields: preset.fields_with(Vec::new()), ..Rule::default() };
        if preset.is_some_and(|preset| self.adopt(whole(preset))) {
            self.add_runners_up(probe, &lists, &[]);
            return Ok(());
        }
        let is_plain = lists.first().is_some_and(|list| list.score >= PLAIN_SCORE);
        if !is_plain && self.is_mostly_script() && self.try_scripts(root)
            || self.try_lists(probe, &lists)
            || self.try_scripts(root)
        {
            return Ok(());
        }
        if let Some((next, _)) = pager::find(probe, &[], self.source, Generated::Never) {
            let title = "title".parse().map(|select| Field { is_required: false, ..Field::text("title", select) });
            let browser = matches!(next, Next::Click(_)).then_some(true);
            if self.adopt(Rule { next: Some(next), browser, fields: title.into_iter().collect(), ..Rule::default() }) {
                self.proposal
                    .warnings
                    .push("No list was found, only the way to the next page. Add `items` and fields.".into());
            }
        }
        Ok(())
    }

    fn try_lists(&mut self, probe: &Probe<'_>, lists: &[List<'_>]) -> bool {
        for list in lists.iter().take(MAX_LISTS_TRIED) {
            let items = &list.items;
            let by_items = || {
                let (selector, _) = lists::selector(probe, items, Generated::Never)?;
                let fields = Some(fields::propose(probe, items)).filter(|fields| !fields.is_empty());
                let fields = fields.unwrap_or_else(|| vec![Field::text("text", Selector::itself())]);
                Some(Rule { items: Some(selector), fields, ..Rule::default() })
            };
            if table::rule(probe, items, self.source)
                .or_else(by_items)
                .is_some_and(|rule| self.adopt_listing(rule, probe, items))
            {
                self.add_runners_up(probe, lists, items);
                return true;
            }
        }
        false
    }

    /// Adds the paging and the proofs to a rule, and adopts it.
    fn adopt_listing(&mut self, mut rule: Rule, probe: &Probe<'_>, items: &[NodeRef<'_>]) -> bool {
        rule.require.extend(checks::landmark(probe));
        if !rule.is_listing() {
            return self.adopt(rule);
        }
        rule.next = pager::find(probe, items, self.source, Generated::Never).map(|(next, _)| next);
        rule.browser = matches!(rule.next, Some(Next::Click(_))).then_some(true);
        let total = checks::total(probe, items, Generated::Never);
        self.adopt_with_total(rule, total, items.len())
    }

    fn adopt_with_total(&mut self, mut rule: Rule, total: Option<(Selector, u64)>, count: usize) -> bool {
        let has_more = total.as_ref().map(|(_, total)| *total).filter(|total| *total > count as u64);
        rule.total = total.filter(|_| has_more.is_some() == rule.next.is_some()).map(|(selector, _)| selector);
        let is_adopted = self.adopt(rule);
        let has_next = self.proposal.rule.as_ref().is_some_and(|rule| rule.next.is_some());
        if let Some(total) = has_more.filter(|_| is_adopted && !has_next) {
            self.proposal.warnings.push(format!(
                "The page speaks of {total} items and shows {count}, and no way to the rest was found. Add `next`, or \
                 `browser = true` if they come by scrolling."
            ));
        }
        is_adopted
    }

    fn add_runners_up<'n>(&mut self, probe: &Probe<'_>, lists: &[List<'n>], chosen: &[NodeRef<'n>]) {
        let mut shown = chosen.to_vec();
        for List { items, .. } in lists.iter().take(2 * MAX_LISTS_TRIED) {
            let is_new = !shown.iter().any(|other| items.iter().take(3).any(|item| lists::overlap(*item, *other)));
            if is_new
                && self.proposal.runners_up.len() < MAX_RUNNERS_UP
                && let Some((selector, _)) = lists::selector(probe, items, Generated::Never)
            {
                let first = dom::start_of_text(&items[0], 50, 40);
                let description = format!("{}, such as \"{first}\"", counted(items.len() as u64, "item"));
                self.proposal.runners_up.push((selector.as_str().into(), description));
                shown.extend(items.iter().take(200));
            }
        }
    }

    /// Tries the script that holds the largest list.
    fn try_scripts(&mut self, root: NodeRef<'_>) -> bool {
        let size = |holder: &Selector| {
            let rule = Rule { format: Format::JsonIn(holder.clone()), ..Rule::default() };
            let probe = self.page.probe(self.source, &rule).ok()?;
            json::arrays(probe.documents()).iter().find(|(_, values)| is_data(values)).map(|(_, values)| values.len())
        };
        let mut holders: Vec<_> = json::scripts(root).into_iter().map(|holder| (size(&holder), holder)).collect();
        holders.retain(|(size, _)| size.is_some() || !self.examples.is_empty());
        holders.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
        holders.into_iter().any(|(_, holder)| self.try_json(Format::JsonIn(holder)))
    }

    fn try_json(&mut self, format: Format) -> bool {
        let bare = Rule { format, ..Rule::default() };
        let Ok(probe) = self.page.probe(self.source, &bare) else { return false };
        let mut arrays = json::arrays(probe.documents());
        arrays.retain(|(_, values)| bare.format == Format::Json || is_data(values));
        let found = if self.examples.is_empty() {
            let items: Option<Selector> = arrays.first().and_then(|(path, _)| path.parse().ok());
            let nodes =
                items.as_ref().map_or_else(|| probe.documents().iter().map(Node::Json).collect(), |it| probe.items(it));
            Some(Rule { fields: json::fields(&probe, &nodes), items, ..Rule::default() })
        } else {
            example::in_json(&probe, self.examples)
        };
        let Some(found) = found.filter(|rule| !rule.fields.is_empty()) else { return false };
        let mut rule = Rule { format: bare.format.clone(), ..found };
        let Some(items) = rule.items.clone() else { return self.adopt(rule) };
        let count = probe.items(&items).len();
        let link = || pager::find(&probe, &[], self.source, Generated::Never).map(|(next, _)| next);
        rule.next = link().filter(|next| matches!(next, Next::Link(_))).or_else(|| json::next(&probe, count));
        let has_no_paging = rule.next.is_none() && json::total(probe.documents(), count).is_none();
        let is_adopted = self.adopt_with_total(rule, json::total(probe.documents(), count), count);
        if is_adopted && has_no_paging && count.is_multiple_of(5) {
            self.proposal
                .warnings
                .push(format!("It gives {count} items and no sign of more. If it has pages, add `next`."));
        }
        for (path, values) in
            arrays.iter().filter(|(path, _)| is_adopted && path != items.as_str()).take(MAX_RUNNERS_UP)
        {
            self.proposal.runners_up.push((path.clone(), counted(values.len() as u64, "item")));
        }
        is_adopted
    }

    fn is_mostly_script(&self) -> bool {
        Document::read(&self.page.text, false, self.source.fetch.limits())
            .is_ok_and(|document| document.is_mostly_script())
    }

    fn add_tips(&mut self, probe: &Probe<'_>) {
        if self.proposal.rule.is_none() && !self.source.fetch.browser && self.is_mostly_script() {
            self.proposal
                .warnings
                .push("The page is built by its scripts, so it needs a browser; add --browser.".into());
        }
        let links = probe.root().into_iter().flat_map(|root| root.descendants()).filter(|it| it.has_attr("href"));
        let mut kinds = Vec::new();
        for link in links {
            let href = link.attr("href").unwrap_or("");
            let is_a_feed = link
                .attr("type")
                .is_some_and(|kind| ["rss+xml", "atom+xml", "feed+json"].iter().any(|it| kind.ends_with(it)));
            let (kind, usage) = match link.attr("rel") {
                _ if is_a_feed => ("feed", "which seldom changes its form: holdfast init"),
                rel if rel == Some("sitemap") || href.contains("sitemap") && href.contains(".xml") => {
                    ("sitemap", "which lists its pages: holdfast crawl --sitemap")
                }
                _ => continue,
            };
            if let Some(url) = probe.resolve(href).filter(|_| !kinds.contains(&kind)) {
                kinds.push(kind);
                self.proposal
                    .tips
                    .push(format!("The page names a {kind}, {usage} {}", crate::model::text::shell_word(url.as_str())));
            }
        }
    }
}

/// Whether a page with much prose is an article, and not a listing whose items have some.
fn is_an_article(content: &MainContent<'_>, best: Option<&List<'_>>, declared: Option<Preset>) -> bool {
    let Some(list) = best.filter(|list| list.score >= PLAIN_SCORE) else { return true };
    let letters = |node: &NodeRef<'_>| dom::text(node).len();
    let in_list: usize = list.items.iter().map(letters).sum();
    let is_beside_it = !lists::overlap(list.items[0], content.element);
    declared == Some(Preset::Article) && (is_beside_it || in_list * 2 < letters(&content.element))
}

/// Whether an array in a script looks like records, and not like a menu or a script's settings.
fn is_data(values: &[serde_json::Value]) -> bool {
    let is_a_crumb = |value: &serde_json::Value| {
        value["@type"] == "ListItem" && !value["item"]["offers"].is_object() && value["url"].is_null()
    };
    values.len() >= 2
        && json::leaves(&values[0], false).len() >= 2
        && !is_a_crumb(&values[0])
        && values.iter().all(|value| value["@type"] == values[0]["@type"])
}
