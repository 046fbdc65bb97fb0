//! Finding the way to a listing's next page.

use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;

use super::selectors::{self, Candidate, Generated, cost};
use crate::extract::{Control, Direction, Position, Probe, is_address, is_control};
use crate::model::url::CanonicalUrl;
use crate::parse::dom;
use crate::parse::tree::{NodeId, NodeRef};
use crate::parse::visibility::{is_hidden, name_words};
use crate::source::{Next, Rule, Selector, Source};

/// The evidence that a control needs, to be taken for the way on.
const ENOUGH: u32 = 6;
const MAX_CONTROLS: usize = 5000;
const MAX_PAGER_NODES: usize = 400;
const MAX_TRIALS: usize = 8;

static ARROW: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[\s\[-]*(?:[›>→▶►❯⟩»]|>>|chevron_right|navigate_next)[\s\]]*$").unwrap());
static SAYS_ON: LazyLock<Regex> = LazyLock::new(|| {
    let words = "next|older|forward|след|далее|дальше|впер[её]д|далі|наступн|weiter|nächst|ältere|suivant|siguiente|seguinte|\
                 avanti|successiv|próxim|volgende|nästa|næste|neste|seuraava|następn|dalej|další|ďalš|sonraki|következő|\
                 次|下一|다음|more (?:posts|stories|results|articles)";
    Regex::new(&format!("(?i){words}")).unwrap()
});
static SAYS_ELSEWHERE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(last|end|letzte|month|week|year|day|photo|image|slide|topic|thread)\b|последн|конец").unwrap()
});

/// A control that leads on, with the evidence for that.
struct NextCandidate<'a> {
    element: NodeRef<'a>,
    url: Option<CanonicalUrl>,
    evidence: u32,
    /// For a link that only has the next page's number, the element that shows the present one.
    current: Option<NodeRef<'a>>,
    is_named: bool,
}

/// The rule's `next`, and the page that it leads to if it is a link.
pub fn find(
    probe: &Probe<'_>,
    items: &[NodeRef<'_>],
    source: &Source,
    generated: Generated,
) -> Option<(Next, Option<CanonicalUrl>)> {
    let root = probe.root()?;
    let items: HashSet<_> = items.iter().map(|item| item.id).collect();
    let controls = root.descendants().filter(|it| is_control(it) && !it.has_name("option") || it.has_name("link"));
    let mut candidates: Vec<_> =
        controls.take(MAX_CONTROLS).filter_map(|element| candidate(probe, element, &items)).collect();
    // A named control and a number that lead to the same page speak for each other.
    let numbered: HashSet<_> = candidates
        .iter()
        .filter(|candidate| !candidate.is_named)
        .filter_map(|candidate| candidate.url.clone())
        .collect();
    for candidate in candidates
        .iter_mut()
        .filter(|candidate| candidate.is_named && candidate.url.as_ref().is_some_and(|url| numbered.contains(url)))
    {
        candidate.evidence += ENOUGH;
    }
    candidates.retain(|candidate| candidate.evidence >= ENOUGH);
    candidates.sort_by_key(|candidate| (candidate.url.is_none(), std::cmp::Reverse(candidate.evidence)));

    let best = candidates.first()?;
    let Some(url) = &best.url else {
        let is_only_it = |selector: &Selector| {
            probe
                .visible(root, selector)
                .iter()
                .all(|it| candidates.iter().any(|candidate| candidate.element.id == it.id))
        };
        let selector = by_name(best.element, generated).iter().filter_map(Candidate::parse).find(is_only_it)?;
        return Some((Next::Click(selector), None));
    };
    let alike = || candidates.iter().filter(|candidate| candidate.url.as_ref() == Some(url)).take(4);
    let named =
        alike().filter(|candidate| candidate.is_named).flat_map(|candidate| by_name(candidate.element, generated));
    let after_current = alike().flat_map(|candidate| after_current(candidate, generated));
    let leads_only_there = |selector: &Selector| {
        let found = probe.visible(root, selector);
        let mut urls = found.iter().filter_map(|it| it.attr("href").filter(|href| is_address(href)));
        !found.is_empty() && urls.all(|href| probe.resolve(href).as_ref() == Some(url))
    };
    let exact = selectors::ranked(named.collect()).into_iter().chain(selectors::ranked(after_current.collect()));
    let exact = exact.filter_map(|it| it.parse()).filter(leads_only_there).take(2);
    let pagers = alike().flat_map(|candidate| whole_pager(candidate.element, generated)).filter_map(|it| it.parse());
    let leads_there = |next: &Next| {
        let rule = Rule { next: Some(next.clone()), ..Rule::default() };
        probe.page.try_rule(source, &rule).next.is_some_and(|request| request.url == *url)
    };
    let next = exact.chain(pagers).take(MAX_TRIALS).map(Next::Link).find(leads_there)?;
    Some((next, Some(url.clone())))
}

fn candidate<'a>(probe: &Probe<'_>, element: NodeRef<'a>, items: &HashSet<NodeId>) -> Option<NextCandidate<'a>> {
    let control = Control::of(element);
    let number = control.number().or_else(|| control.label().trim_matches(['[', ']', ' ']).parse().ok());
    let label_score = if number.is_some() { 0 } else { label_score(element, &control) };
    if label_score == 0 && number.is_none() || element.has_name("link") && !control.is_rel_next() {
        return None;
    }
    let is_in_a_calendar =
        element.ancestors().take(6).any(|it| name_words(&it).iter().any(|word| word.contains("calendar")));
    if control.is_disabled()
        || control.is_in_a_slide_show()
        || is_in_a_calendar
        || element.ancestors().any(|it| items.contains(&it.id)) && !control.is_in_a_pager()
    {
        return None;
    }
    let here = &probe.page.url;
    let url = match control.href().filter(|href| is_address(href)) {
        Some(href) => Some(probe.resolve(&href).filter(|url| url.host() == here.host() && url != here)?),
        None if number.is_some() || is_hidden(&element) => return None,
        None => None,
    };
    let [own, theirs] = [Some(here), url.as_ref()].map(|url| Position::of(url?.as_url()));
    let is_ahead = theirs.as_ref().map(|theirs| theirs.number > own.as_ref().map_or(0, |own| own.number));
    if is_ahead == Some(false) {
        return None;
    }
    let numbers = numbers_around(element);
    let current = number.and_then(|number| current_page(&numbers, number, probe));
    let starts_at_it =
        own.is_none() && number == Some(2) && numbers.iter().all(|(_, number)| *number >= 2) && is_ahead.is_some();
    let is_next_number = current.is_some() || starts_at_it;
    if number.is_some() && !is_next_number {
        return None;
    }
    let evidence = label_score
        + 3 * u32::from(is_next_number)
        + 2 * u32::from(control.is_in_a_pager())
        + 2 * u32::from(is_ahead.is_some())
        + if numbers.len() > 2 { 3 } else { 2 * u32::from(numbers.len() == 2) }
        + u32::from(url.as_ref().is_some_and(|url| url.path().starts_with(here.directory())));
    // A lone `<link rel=next>` often names the next article of a blog.
    let evidence = evidence.saturating_sub(2 * u32::from(element.has_name("link") && is_ahead.is_none()));
    Some(NextCandidate { element, url, evidence, current, is_named: label_score > 0 })
}

/// How plainly a control says that it leads on.
fn label_score(element: NodeRef<'_>, control: &Control<'_>) -> u32 {
    let pictures = element.descendants().take(5).flat_map(|it| ["alt", "title"].map(|name| it.attr(name)));
    let attributes = ["aria-label", "title"].map(|name| element.attr(name)).into_iter().chain(pictures).flatten();
    let label = attributes.fold(control.label(), |label, more| format!("{label} {more}"));
    let near = || element.parent().into_iter().chain([element]).chain(element.descendants().take(3));
    let is_called = |wanted: &[&str]| {
        near().any(|it| name_words(&it).iter().any(|word| wanted.iter().any(|it| word.starts_with(it))))
    };
    if control.is_rel_next() || control.says_next_page() {
        6
    } else if control.direction() == Direction::Back || SAYS_ELSEWHERE.is_match(&label) {
        0
    } else if SAYS_ON.is_match(&label) && control.label().chars().count() <= 30 {
        4
    } else if is_called(&["next"]) && !is_called(&["prev"]) {
        3
    } else if ARROW.is_match(&control.label()) || control.label().is_empty() && is_called(&["right"]) {
        2 - u32::from(label.contains(['»']) || label.contains(">>"))
    } else {
        0
    }
}

/// The page numbers in the smallest element around a control that has several, each with the node that shows it.
fn numbers_around(element: NodeRef<'_>) -> Vec<(NodeRef<'_>, u32)> {
    for around in element.ancestors().take(4).take_while(|it| it.descendants().nth(MAX_PAGER_NODES).is_none()) {
        let texts = around.descendants().filter_map(|it| Some((it, it.own_text()?)));
        let number = |text: &str| text.trim_matches(|c: char| !c.is_alphanumeric()).parse::<u32>().ok();
        let numbers: Vec<_> = texts.filter_map(|(node, text)| Some((node, number(text)?))).collect();
        if numbers.windows(2).any(|pair| pair[0].1.checked_add(1) == Some(pair[1].1)) {
            return numbers;
        }
    }
    Vec::new()
}

/// The element that shows the number before `next` as that of the present page.
fn current_page<'a>(numbers: &[(NodeRef<'a>, u32)], next: u32, probe: &Probe<'_>) -> Option<NodeRef<'a>> {
    let (text, _) = numbers.iter().find(|(_, number)| number.checked_add(1) == Some(next))?;
    let around = || text.ancestors().take(3);
    let is_marked = |it: &NodeRef<'_>| {
        let words = name_words(it);
        it.has_attr("aria-current") || words.iter().any(|word| matches!(&**word, "current" | "active" | "selected"))
    };
    let href = around().find_map(|it| it.attr("href")).filter(|href| is_address(href));
    let is_here = href.is_none_or(|href| probe.resolve(href).as_ref() == Some(&probe.page.url));
    around().take(2).filter(is_marked).last().or_else(|| text.parent().filter(|_| is_here))
}

/// Selectors for a control that hold on other pages too, where its position and the pages' numbers differ.
fn by_name(element: NodeRef<'_>, generated: Generated) -> Vec<Candidate> {
    let tag = element.name().unwrap_or("a");
    let is_constant = |text: &str| !text.is_empty() && !text.contains(char::is_numeric) && text.len() <= 60;
    let mut by_words = Vec::new();
    for (name, value) in
        ["aria-label", "title", "value"].into_iter().filter_map(|name| Some((name, element.attr(name)?)))
    {
        by_words.extend(
            is_constant(value)
                .then(|| Candidate::new(format!("{tag}[{name}={}]", selectors::string(value)), cost::CLASS + 2)),
        );
    }
    let mut texts = element
        .descendants()
        .filter_map(|it| it.own_text())
        .flat_map(|text| text.split(['\n', '\u{a0}']))
        .map(str::trim);
    if let Some(label) = texts.find(|text| is_constant(text)) {
        by_words.push(Candidate::new(format!("{tag}:contains({})", selectors::string(label)), cost::TAG));
    }
    for inner in element.descendants().take(3).filter(NodeRef::is_element) {
        let alt =
            inner.attr("alt").filter(|alt| is_constant(alt)).map(|alt| format!("[alt={}]", selectors::string(alt)));
        let marks = alt.into_iter().chain(selectors::classes(inner).map(|class| format!(".{class}")));
        by_words.extend(marks.map(|mark| Candidate::new(format!("{tag}:has({mark})"), cost::STYLE)));
    }
    let mut found = selectors::within(element.tree.root(), element, generated);
    found.retain(|it| !it.css.contains(":nth-") && !it.css.contains(":last-") && !it.css.starts_with("body"));
    for candidate in found.iter_mut().filter(|it| !it.css.to_lowercase().contains("next") && !it.css.contains("more")) {
        candidate.cost += cost::ANY_BOX;
    }
    for around in element.ancestors().take(4).filter(NodeRef::is_element) {
        for outer in selectors::simple(around, generated).into_iter().take(1).filter(|it| it.cost <= cost::TAG) {
            found.extend(by_words.iter().map(|inner| outer.then(" ", inner)));
        }
    }
    // The words alone could match an item's title on another page.
    found.extend(
        by_words
            .into_iter()
            .map(|it| Candidate { cost: if it.cost == cost::TAG { cost::GENERATED } else { it.cost }, ..it }),
    );
    selectors::ranked(found)
}

/// Selectors such as `.current + a`.
fn after_current(candidate: &NextCandidate<'_>, generated: Generated) -> Vec<Candidate> {
    let Some(current) = candidate.current else { return Vec::new() };
    let mut marks = selectors::simple(current, generated);
    marks.extend(current.has_attr("aria-current").then(|| Candidate::new("[aria-current]", cost::MEANING)));
    let is_wrapped = candidate.element.parent().map(|it| it.id) != current.parent().map(|it| it.id);
    let link = Candidate::new(if is_wrapped { "* a" } else { "a" }, 0);
    let after: Vec<_> = marks.iter().map(|mark| mark.then(" + ", &link)).collect();
    let outers =
        current.ancestors().take(3).filter(NodeRef::is_element).flat_map(|it| selectors::simple(it, generated));
    outers.flat_map(|outer| after.iter().map(move |inner| outer.then(" ", inner))).collect()
}

/// Selectors for all the links of a control's pager. A crawl takes the one that goes the shortest way on.
fn whole_pager(element: NodeRef<'_>, generated: Generated) -> Vec<Candidate> {
    let has_several = |it: &NodeRef<'_>| it.descendants().filter(|it| it.has_name("a")).nth(1).is_some();
    let is_small = |it: &NodeRef<'_>| dom::start_of_text(it, MAX_PAGER_NODES, 201).chars().count() <= 200;
    let pager = element.ancestors().take(4).find(has_several).filter(is_small).or(element.parent());
    let outers = pager.map(|pager| selectors::within(pager.tree.root(), pager, generated)).unwrap_or_default();
    let is_specific = |it: &Candidate| !it.is_bare() || it.css.starts_with("body");
    outers.into_iter().filter(is_specific).take(3).map(|outer| outer.then(" ", &Candidate::new("a", 0))).collect()
}
